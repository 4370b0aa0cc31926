/**
 * Gives each contender a turn in each round, and returns its results by round. A shared machine's speed
 * drifts, so only results of one round are compared, and every other round runs backwards.
 */
export async function interleave<Name, Result>(
  names: readonly Name[],
  rounds: number,
  turn: (name: Name) => Result | Promise<Result>,
): Promise<Map<Name, Result[]>> {
  const results = new Map(names.map((name): [Name, Result[]] => [name, []]));
  for (let round = 0; round < rounds; round++) {
    const order = round % 2 === 0 ? [...results] : [...results].reverse();
    for (const [name, own] of order) {
      try {
        own.push(await turn(name));
      } catch (cause) {
        throw new Error(`the run of ${name} failed`, { cause });
      }
    }
  }
  return results;
}
