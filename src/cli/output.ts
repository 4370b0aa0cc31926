/** Writes a long text to standard output, whose reader may stop early, as `head` does. */
export function print(text: string): void {
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });
  process.stdout.write(text);
}

/** Shows a status line that replaces the previous one, if standard error is a terminal. An empty text clears it. */
export function showStatus(text: string): void {
  const { stderr } = process;
  if (!stderr.isTTY) return;
  stderr.cursorTo(0);
  stderr.write(text);
  stderr.clearLine(1);
}
