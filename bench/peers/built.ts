/** writegate as it was built. It is loaded by its URL, so that the peers pass the type check before there is a build. */
export function built<Module>(path: string): Promise<Module> {
  return import(new URL(`../../dist/${path}`, import.meta.url).href);
}

/** As much of `writegate/guard` as the peers use. */
export interface Library {
  createGuard(settings?: object): Promise<{ once(options: object, work: () => unknown): Promise<unknown> }>;
}
