import { html } from "../../util/markup.ts";

export const STYLE = html`<style>
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --ink: #1b2230; --soft: #5c6678; --rule: #e2e5eb;
  --red: #c62f3e; --amber: #a86500; --green: #187a4f; --blue: #3565c9; --grey: #a9b1bf;
  font: 15px/1.5 system-ui, sans-serif;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #11151c; --card: #1a202b; --ink: #e6e9ef; --soft: #98a2b3; --rule: #2b3341;
    --red: #ff7683; --amber: #eeb04e; --green: #52c793; --blue: #7ba4f7; --grey: #566074;
  }
}
* { box-sizing: border-box; }
body { max-width: 84rem; margin: 0 auto; padding: 2.5rem 1.25rem 4rem; background: var(--page); color: var(--ink); }
h1 { margin: .2rem 0; font-size: 2rem; line-height: 1.2; letter-spacing: -.02em; }
h2 { margin: 0 0 .75rem; font-size: 1.05rem; }
h3 { margin: .75rem 0 .5rem; font-size: .9rem; }
p { margin: 0; }
a { color: var(--blue); }
nav { display: flex; flex-wrap: wrap; gap: .35rem 1.25rem; margin-top: 1rem; font-size: .9rem; }
header { margin-bottom: 1rem; overflow-wrap: anywhere; }
header p, .note, .scale { color: var(--soft); }
.note { margin: -.5rem 0 .75rem; }
code, pre { font: .8rem/1.6 ui-monospace, SFMono-Regular, Menlo, Consolas, monospace; }
section, .tiles > * { padding: 1.1rem 1.25rem; border: 1px solid var(--rule); border-radius: 10px; background: var(--card); }
section { min-width: 0; margin-top: 1rem; }

.none, .retried { --tone: var(--red); }
.incidental, .duplicates, .unsure, .lookalike { --tone: var(--amber); }
.idempotent, .harmless { --tone: var(--green); }
.writes { --tone: var(--blue); }
.unobserved { --tone: var(--soft); }
i { display: block; background: var(--tone); print-color-adjust: exact; }

.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(9.5rem, 1fr)); gap: .75rem; }
.tiles > * { color: var(--soft); font-size: .87rem; text-decoration: none; }
.tiles b { display: block; color: var(--tone); font-size: 1.6rem; }
.guard {
  padding: .1rem .6rem; border-radius: 1rem; font-size: .82rem; font-weight: 600; white-space: nowrap;
  color: var(--tone); background: color-mix(in srgb, var(--tone) 12%, transparent);
}

.scale { margin: .5rem 0 .25rem; font-size: .8rem; }
.ends { display: flex; justify-content: space-between; gap: 1rem; }
.bars { display: flex; gap: .15%; height: 4.6rem; border-bottom: 1px solid var(--rule); }
.bars span { display: flex; flex: 1; align-items: end; justify-content: center; }
.bars span:hover { background: var(--rule); }
.bars i { width: 100%; max-width: 3rem; min-height: 2px; border-radius: 2px 2px 0 0; }

table { width: 100%; border-collapse: collapse; font-size: .87rem; font-variant-numeric: tabular-nums; }
th, td { padding: .4rem .5rem; text-align: left; vertical-align: baseline; }
thead th { color: var(--soft); font-size: .8rem; font-weight: 500; }
tr > :first-child { padding-left: 0; }
tbody th { overflow-wrap: anywhere; }
.routes tbody tr, .groups tbody { border-top: 1px solid var(--rule); }
.routes tr > :nth-child(n + 3) { text-align: right; }
.routes td { white-space: nowrap; }
.groups { table-layout: fixed; }
.groups thead th { width: 10.5rem; }
.groups thead th:nth-child(2) { width: 8rem; }
.groups thead th:nth-child(n + 4) { width: auto; }
.groups tbody th span { margin-left: .5rem; font-weight: 400; }
.groups td { padding-block: 0 .3rem; overflow-wrap: anywhere; }
.groups td:last-child, .groups td:first-child, .groups th span:not(.guard), .not-applied { color: var(--soft); }
.unknown { color: var(--red); }
.nil { color: var(--grey); }
details { padding-top: .5rem; border-top: 1px solid var(--rule); }
details + details { margin-top: .5rem; }
summary { color: var(--blue); cursor: pointer; }
.glossary { display: grid; grid-template-columns: auto 1fr; gap: .4rem 1rem; margin: 0; font-size: .87rem; }
.glossary dd { margin: 0; color: var(--soft); }
pre { max-height: 32rem; margin: 0; padding: 1rem; overflow: auto; border-radius: 6px; background: var(--page); }
pre span { color: var(--soft); }

/* Where there is no room for columns, the cells of a line flow like words. */
@media (max-width: 72rem) {
  thead, td.nil { display: none; }
  table, tbody { display: block; }
  tbody tr { display: flex; flex-wrap: wrap; gap: .1rem .9rem; padding: .4rem 0; }
  th, td, .groups td { min-width: 0; padding: 0; }
  td[data-label]::before { content: attr(data-label) " "; color: var(--soft); font-size: .8rem; }
  .routes th { flex-basis: 100%; }
  .groups tbody tr + tr { margin-bottom: .4rem; padding: 0 0 0 .6rem; border-left: 2px solid var(--rule); }
}
@media (max-width: 30rem) {
  body { padding: 1.25rem .5rem 2rem; }
  h1 { font-size: 1.5rem; }
  section, .tiles > * { padding: .75rem; }
  .id { font-size: .74rem; }
  pre { padding: .5rem; }
}
</style>`;
