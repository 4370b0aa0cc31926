/** JSON text as plain text: a string loses its quotes and escapes, and any other value stays as it is. */
export function plainText(json: string): string {
  return json.startsWith('"') ? (JSON.parse(json) as string) : json;
}
