import { inTurn, MB, noise, type Operation, toggle, twice } from "../scenario.ts";
import { PROJECT } from "./accounts.ts";
import type { Rest } from "./rest-client.ts";

export function restOperations(alice: Rest, bob: Rest, owner: Rest): Operation[] {
  const stored = (path: string) => (): Promise<unknown> => owner.call("GET", path);
  const issue = (number: number, rest = ""): string => `${PROJECT}/issues/${number}${rest}`;
  const comment = (user: Rest, number: number): Promise<unknown> =>
    user.call("POST", issue(number, "/comments"), { body: "+1" });
  const attach = (number: number, size: number): Omit<Operation, "name"> => ({
    act: () => {
      const form = new FormData();
      form.set("attachment", new Blob([noise("attachment", size)]), "dump.zip");
      return alice.call("POST", issue(number, "/assets"), form);
    },
    stored: async () => {
      await owner.call("GET", issue(number));
      return (owner.last.assets as { size: number }[]).map((asset) => asset.size);
    },
  });
  type Call = Parameters<Rest["call"]>;
  const toggled = (on: Call, off: Call) => (): Promise<unknown> =>
    toggle(
      () => alice.call(...on),
      () => alice.call(...off),
    );
  const [star, heart] = ["user/starred/alice/project", { content: "heart" }];

  return [
    {
      name: "open an issue",
      act: () => alice.call("POST", `${PROJECT}/issues`, { title: "It crashes", body: "Ünïcode ✓" }),
      stored: stored(issue(6)),
    },
    { name: "comment", act: () => comment(alice, 1), stored: stored(issue(1, "/comments")) },
    {
      name: "comment the same twice",
      stop: "repeat",
      act: () => twice(() => comment(alice, 3)),
      stored: stored(issue(3, "/comments")),
    },
    {
      name: "two users comment the same",
      stop: "collision",
      act: () => inTurn([alice, bob], (user) => comment(user, 5)),
      stored: stored(issue(5, "/comments")),
    },
    {
      // A comment is deleted at a path that has nothing of the one that made it. That needs `undoneBy`.
      name: "comment, delete, comment",
      stop: "limit",
      act: () =>
        toggle(
          () => alice.call("POST", issue(2, "/comments"), { body: "Fixed" }),
          () => alice.call("DELETE", `${PROJECT}/issues/comments/${alice.last.id}`),
        ),
      stored: stored(issue(2, "/comments")),
    },
    {
      name: "edit a title A, B, A",
      act: () => inTurn(["A", "B", "A"], (title) => alice.call("PATCH", issue(3), { title })),
      stored: stored(issue(3)),
    },
    { name: "star, unstar, star", act: toggled(["PUT", star], ["DELETE", star]), stored: stored(star) },
    { name: "a second user stars", act: () => bob.call("PUT", star), stored: stored("users/bob/starred") },
    {
      name: "react, take it back, react",
      act: toggled(["POST", issue(3, "/reactions"), heart], ["DELETE", issue(3, "/reactions"), heart]),
      stored: stored(issue(3, "/reactions")),
    },
    {
      name: "label, unlabel, label",
      act: toggled(["POST", issue(3, "/labels"), { labels: [1] }], ["DELETE", issue(3, "/labels/1")]),
      stored: stored(issue(3, "/labels")),
    },
    {
      name: "label, clear the labels, label",
      act: toggled(["POST", issue(2, "/labels"), { labels: [1] }], ["DELETE", issue(2, "/labels")]),
      stored: stored(issue(2, "/labels")),
    },
    {
      name: "open an issue, replace its repository, open it again",
      act: () =>
        toggle(
          () => alice.call("POST", "repos/alice/trial/issues", { title: "First" }),
          async () => {
            const deleted = await alice.call("DELETE", "repos/alice/trial");
            await owner.create("user/repos", { name: "trial" });
            return deleted;
          },
        ),
      stored: stored("repos/alice/trial/issues"),
    },
    {
      name: "pin, unpin, pin",
      act: toggled(["POST", issue(4, "/pin")], ["DELETE", issue(4, "/pin")]),
      stored: stored(`${PROJECT}/issues/pinned`),
    },
    {
      name: "start, stop, start a stopwatch",
      act: toggled(["POST", issue(4, "/stopwatch/start")], ["POST", issue(4, "/stopwatch/stop")]),
      stored: stored("user/stopwatches"),
    },
    {
      name: "create, delete, create a branch",
      act: toggled(
        ["POST", `${PROJECT}/branches`, { new_branch_name: "topic" }],
        ["DELETE", `${PROJECT}/branches/topic`],
      ),
      stored: stored(`${PROJECT}/branches/topic`),
    },
    {
      // It is made under /user/repos and deleted under /repos. That needs `undoneBy`.
      name: "create, delete, create a repository",
      stop: "limit",
      act: toggled(["POST", "user/repos", { name: "draft" }], ["DELETE", "repos/alice/draft"]),
      stored: stored("repos/alice/draft"),
    },
    {
      // It only reads, but nothing in the request says so.
      name: "preview Markdown twice",
      stop: "repeat",
      act: () => twice(() => alice.call("POST", "markdown", { text: "**bold**" })),
    },
    { name: "attach 2 MB", ...attach(4, 2 * MB) },
    { name: "attach 12 MB", ...attach(5, 12 * MB) },
  ];
}
