import { type Field, type Lazy, valueOfLazy } from "../../flow/content.ts";
import { wordsOf } from "../../util/words.ts";
import type { Verb } from "./verbs.ts";

// This file finds signs that a request pays, books or sends something. Doing that twice is costly, so these signs count
// against any guess that a request is safe to send again.

// The patterns for field names are matched against lower-case words joined by single spaces, such as `total amount`.
const AMOUNT =
  /^((total|payment|charge|transaction) )?amount( (value|money amount|(in )?cents|minor))?$|^cents$/;
const MEANS_OF_PAYMENT =
  /\b(card (token|number|id|nonce)|(payment|source|stripe) (token|nonce|source)|payment method (id|nonce|token)|cv[cv]2?)$/;
/** The prefixes of card and account tokens at Stripe, Square and Checkout.com. */
const PAYMENT_TOKEN = /^((tok|btok|ctoken|pm|card|src)_|cnon:|ccof:)\w/;
const PRICE = /^(price|bid)( (amount|value|cents))?$/;

const PAYS_OR_SENDS =
  /^(pay|buy|send|checkout|capture|withdraw|(payment|charge|refund|transfer|payout|purchase|deposit|withdrawal)s?)$/;
const TRADE =
  /^(pay|billing|sms|3ds2?|(payment|charge|card|checkout|order|transaction|transfer|wallet|invoice|purchase|booking|reservation|ticket|message)s?)$/;

/** Whether the field is an amount, a card or a payment token. */
export function isPayment(field: Field): boolean {
  const name = wordsOf(field.name).join(" ");
  return AMOUNT.test(name) || MEANS_OF_PAYMENT.test(name) || isPaymentToken(field);
}

function isPaymentToken({ name, value }: Field): boolean {
  return PAYMENT_TOKEN.test(value) && /token|source|method|nonce|card/i.test(name);
}

export function isPrice({ name }: Field): boolean {
  return PRICE.test(wordsOf(name).join(" "));
}

/**
 * Whether a write pays or sends something. This is guessed from the last word of its path, and from the fields in its
 * body.
 */
export function pays(verb: Verb | undefined, fields: Lazy<readonly Field[]> = []): boolean {
  return PAYS_OR_SENDS.test(verb?.words.at(-1) ?? "") || valueOfLazy(fields).some(isPayment);
}

/** Whether a segment of a path names payments, bookings or messages. */
export function namesTrade(segment: string): boolean {
  return wordsOf(segment).some((word) => TRADE.test(word));
}
