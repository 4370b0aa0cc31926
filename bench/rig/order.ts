/** A body like a shop's, with its members out of order. Eight lines make it 1 KB. */
export function order(reference: string, lines: number, title = "Enamel mug, midnight blue, 350 ml"): object {
  return {
    reference,
    customer: { name: "Ada Marsh", id: 48_213, email: "ada@example.com" },
    gift: false,
    lines: Array.from({ length: lines }, (_, line) => ({
      sku: `MUG-${1000 + ((line * 37) % 9000)}`,
      title,
      quantity: 1 + (line % 4),
      cents: 1295 + (line % 50) * 10,
      tags: ["kitchen", "sale"],
    })),
  };
}
