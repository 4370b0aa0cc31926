import { html } from "../../util/markup.ts";

export const STYLE = html`<style>
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --ink: #1b2230; --soft: #5c6678; --rule: #e2e5eb;
  --red: #c62f3e; --rose: #e88791; --amber: #a86500; --green: #187a4f; --blue: #3565c9; --grey: #a9b1bf;
  font: 15px/1.5 system-ui, sans-serif;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #11151c; --card: #1a202b; --ink: #e6e9ef; --soft: #98a2b3; --rule: #2b3341;
    --red: #ff7683; --rose: #a8545d; --amber: #eeb04e; --green: #52c793; --blue: #7ba4f7; --grey: #566074;
  }
}
* { box-sizing: border-box; }
body { max-width: 84rem; margin: 0 auto; padding: 2.5rem 1.25rem 4rem; background: var(--page); color: var(--ink); }
h1 { margin: .2rem 0; font-size: 2rem; line-height: 1.2; letter-spacing: -.02em; }
h2 { margin: 0 0 .75rem; font-size: 1.05rem; }
h3 { margin: .75rem 0 .5rem; font-size: .9rem; }
p { margin: 0; }
a { color: var(--blue); }
nav { display: flex; flex-wrap: wrap; gap: .35rem 1.25rem; margin-bottom: 1rem; font-size: .9rem; }
header { margin-bottom: 1rem; overflow-wrap: anywhere; }
header p, .note, .scale { color: var(--soft); }
.note { margin: -.5rem 0 .75rem; }
code, pre { font: .8rem/1.6 ui-monospace, SFMono-Regular, Menlo, Consolas, monospace; }
section, .tiles > * { padding: 1.1rem 1.25rem; border: 1px solid var(--rule); border-radius: 10px; background: var(--card); }
section { min-width: 0; margin-top: 1rem; }

.none, .secondRecord, .retried, .cleanup { --tone: var(--red); }
.acceptedWithoutId { --tone: var(--rose); }
.incidental, .refused, .duplicates, .unclear { --tone: var(--amber); }
.idempotent, .sameId { --tone: var(--green); }
.stopped, .writes, .histogram, .meant { --tone: var(--blue); }
.inconclusive { --tone: var(--grey); }
.unobserved { --tone: var(--soft); }
i { display: block; background: var(--tone); print-color-adjust: exact; }

.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(9rem, 1fr)); gap: .75rem; }
.tiles > * { color: var(--soft); font-size: .87rem; text-decoration: none; }
.tiles b { display: block; color: var(--tone); font-size: 1.6rem; }
.guard {
  padding: .1rem .6rem; border-radius: 1rem; font-size: .82rem; font-weight: 600;
  color: var(--tone); background: color-mix(in srgb, var(--tone) 12%, transparent);
}

.beside { display: grid; grid-template-columns: 2fr 1fr; gap: 0 2rem; }
@media (max-width: 52rem) { .beside { grid-template-columns: 1fr; } }
.scale { margin: .5rem 0 .25rem; font-size: .8rem; }
.ends { display: flex; justify-content: space-between; gap: 1rem; }
.bars { display: flex; gap: .15%; height: 4.6rem; border-bottom: 1px solid var(--rule); }
.bars span { display: flex; flex: 1; align-items: end; justify-content: center; }
.bars span:hover { background: var(--rule); }
.bars i { width: 100%; max-width: 3rem; min-height: 2px; border-radius: 2px 2px 0 0; }
.histogram { display: grid; grid-template-columns: auto 1fr auto; gap: .5rem .75rem; align-items: center; margin: 0; font-size: .87rem; }
.histogram dt { color: var(--soft); }
.histogram dd { margin: 0; text-align: right; }
.histogram i { min-width: 2px; height: .8rem; border-radius: 2px; }
.split { display: flex; gap: 2px; min-width: 6rem; height: .55rem; }
.split i { min-width: 3px; border-radius: 2px; }
section > .split { height: 1.1rem; }
.legend { display: flex; flex-wrap: wrap; gap: .25rem 1.5rem; margin: .75rem 0 0; padding: 0; font-size: .87rem; }
.legend li { display: flex; align-items: center; gap: .4rem; }
.legend i { width: .7rem; height: .7rem; border-radius: 2px; }

table { width: 100%; border-collapse: collapse; font-size: .87rem; font-variant-numeric: tabular-nums; }
th, td { padding: .4rem .5rem; text-align: left; vertical-align: baseline; }
thead th { color: var(--soft); font-size: .8rem; font-weight: 500; }
tbody tr { border-top: 1px solid var(--rule); }
tr > :first-child { padding-left: 0; }
.routes tr > :nth-child(n + 3) { text-align: right; }
.routes td, .cases span, .id, code.nil { white-space: nowrap; }
.long { display: inline-block; min-width: 10rem; vertical-align: top; overflow-wrap: anywhere; }
.nil { color: var(--grey); }
details { padding-top: .5rem; border-top: 1px solid var(--rule); }
details + details { margin-top: .5rem; }
summary { color: var(--blue); cursor: pointer; }
.glossary { display: grid; grid-template-columns: auto 1fr; gap: .4rem 1rem; margin: 0; font-size: .87rem; }
.glossary dd { margin: 0; color: var(--soft); }
pre { max-height: 32rem; margin: 0; padding: 1rem; overflow: auto; border-radius: 6px; background: var(--page); }
pre span { color: var(--soft); }

/* Too narrow for columns: each line becomes a block, with a label before each value. */
@media (max-width: 72rem) {
  thead, .routes .nil { display: none; }
  table, tbody, .cases tr { display: block; }
  tbody tr { padding: .5rem 0; }
  th, td { padding: 0; }
  td[data-label]::before { content: attr(data-label) " "; color: var(--soft); font-size: .8rem; }
  .cases td { display: block; padding-left: 3.5rem; }
  .cases td::before { float: left; margin-left: -3.5rem; }
  .long { min-width: 0; }
  .routes tr { display: flex; flex-wrap: wrap; gap: .15rem .9rem; }
  .routes th { flex-basis: 100%; }
}
@media (max-width: 30rem) {
  body { padding: 1.25rem .5rem 2rem; }
  h1 { font-size: 1.5rem; }
  section, .tiles > * { padding: .75rem; }
  .id { font-size: .74rem; }
  pre { padding: .5rem; }
}
</style>`;
