import { createPrivateKey, X509Certificate } from "node:crypto";
import { createSecureContext } from "node:tls";
import { SettingsError } from "./parse.ts";
import { readPem } from "./pem.ts";

export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

/** The PEM texts of a setting's certificate and key. Throws a SettingsError unless they belong together. */
export function readKeyPair(setting: string, given: KeyPair): KeyPair {
  const cert = readPem(`${setting}.cert`, given.cert);
  const key = readPem(`${setting}.key`, given.key);
  try {
    createSecureContext({ cert, key });
    // OpenSSL takes a key of another type for that of a second certificate, and says nothing.
    if (!new X509Certificate(cert).checkPrivateKey(createPrivateKey(key)))
      throw new Error("the key is of another type");
  } catch (error) {
    throw new SettingsError(`${setting}: ${(error as Error).message}. Give a certificate and its own key`);
  }
  return { cert, key };
}
