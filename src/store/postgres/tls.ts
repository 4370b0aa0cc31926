import type { ConnectionOptions } from "node:tls";
import { SettingsError } from "../../config/parse.ts";
import { type Certificates, readPem } from "../../config/pem.ts";
import type { PostgresAddress } from "../../config/postgres-url.ts";

/** The TLS options of a connection, or false for one without TLS. */
export type Encryption = ConnectionOptions | false;

/**
 * Returns the ways to connect that the URL allows, the preferred one first. Certificates from the settings override
 * those that the URL names.
 */
export function encryptionsFor(
  { sslMode, sslFiles }: Pick<PostgresAddress, "sslMode" | "sslFiles">,
  own: Certificates,
): Encryption[] {
  if (sslMode === "disable") return [false];
  const trustsSystem = sslFiles.ca === "system";
  const read = (name: string, file: string | undefined): string | undefined =>
    file && readPem(`store: ${name}`, file);
  const certificates = {
    ca: own.ca ?? (trustsSystem ? undefined : read("sslrootcert", sslFiles.ca)),
    cert: own.cert ?? read("sslcert", sslFiles.cert),
    key: own.key ?? read("sslkey", sslFiles.key),
  };
  const unchecked = { ...certificates, rejectUnauthorized: false };
  const anyName = { ...certificates, checkServerIdentity: () => undefined };
  const atLeastEncrypted = certificates.ca ? anyName : unchecked;
  switch (sslMode ?? (certificates.ca || own.cert || trustsSystem ? "verify-full" : "prefer")) {
    case "allow":
      return [false, atLeastEncrypted];
    case "prefer":
      return [atLeastEncrypted, false];
    case "encrypt":
      return [atLeastEncrypted];
    case "no-verify":
      return [unchecked];
    case "verify-ca":
      // `verify-ca` checks who signed the certificate, but not its host name. That is safe only with a private CA,
      // because anyone can get a certificate for a host of their own from a public CA.
      if (!certificates.ca) throw new SettingsError("store: sslmode=verify-ca needs storeCa or sslrootcert");
      return [anyName];
    default:
      return [certificates];
  }
}
