import { createPrivateKey, X509Certificate } from "node:crypto";
import { createSecureContext } from "node:tls";
import { SettingsError } from "./parse.ts";
import { readPem } from "./pem.ts";

export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

/** Reads a setting's certificate and key as PEM text. Throws a SettingsError unless they belong together. */
export function readKeyPair(setting: string, given: KeyPair): KeyPair {
  const cert = readPem(`${setting}.cert`, given.cert);
  const key = readPem(`${setting}.key`, given.key);
  try {
    createSecureContext({ cert, key });
    // OpenSSL silently accepts a key of another type than the certificate's, so the pair is checked here too.
    if (!new X509Certificate(cert).checkPrivateKey(createPrivateKey(key)))
      throw new Error("the key is of another type");
  } catch (error) {
    throw new SettingsError(`${setting}: ${(error as Error).message}. Give a certificate and its own key`);
  }
  return { cert, key };
}
