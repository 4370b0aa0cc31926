import { contentKey } from "../src/key/index.ts";

// Shows whether the time to key a body grows in step with its size, for the shapes that could break that.

const SIZES = [100_000, 1_000_000, 10_000_000];
const ROUNDS = 7;

function repeated(size: number, item: (index: number) => string): string {
  return Array.from({ length: size / (item(0).length + 1) }, (_, index) => item(index)).join(",");
}

const SHAPES: Record<string, (size: number) => string> = {
  flat: (size) => `[${repeated(size, () => '{"sku":"a-1","count":2,"note":null}')}]`,
  wide: (size) => `{${repeated(size, (index) => `"${String((index * 7919) % 1e7).padStart(7, "0")}":1`)}}`,
  deep: (size) => `${'{"b":'.repeat(500)}"${"x".repeat(size - 6000)}"${',"a":1}'.repeat(500)}`,
  "long number": (size) => `0.${"1234567890".repeat(size / 10)}`,
  exponents: (size) => `[${repeated(size, () => "1e20")}]`,
};

/** Each size gets the same number of bytes in all, so that small bodies are timed as well as large ones. */
function msPerByte(body: Uint8Array): number {
  const calls = Math.ceil(Math.max(...SIZES) / body.length / 4);
  const start = performance.now();
  for (let call = 0; call < calls; call++) contentKey({ operation: "POST", resource: "/", body });
  return (performance.now() - start) / calls / body.length;
}

function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

console.log("Time per byte, as a ratio to that at 100 kB. Linear growth is 1.");
const rows = Object.entries(SHAPES).map(([shape, make]) => {
  const bodies = SIZES.map((size) => Buffer.from(make(size)));
  const rounds = Array.from({ length: ROUNDS }, () => bodies.map(msPerByte));
  const ratio = (at: number): number =>
    Number(median(rounds.map((round) => round[at] / round[0])).toFixed(2));
  return { shape, "1 MB": ratio(1), "10 MB": ratio(2) };
});
console.table(rows);
