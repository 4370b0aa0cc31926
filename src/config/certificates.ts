import type { Values } from "./load.ts";
import { readPem } from "./pem.ts";
import type { Config } from "./schema.ts";

/**
 * Returns the settings with the proxy's certificate files replaced by their PEM text. A worker that starts later then
 * gets the same certificates, even if the files have changed.
 */
export function withCertificates(values: Values, config: Config): Values {
  const pair = (name: "tls" | "upstreamTls"): object | undefined => {
    const given = config[name];
    return given && { cert: readPem(`${name}.cert`, given.cert), key: readPem(`${name}.key`, given.key) };
  };
  const upstreamCa = config.upstreamCa && readPem("upstreamCa", config.upstreamCa);
  return { ...values, tls: pair("tls"), upstreamTls: pair("upstreamTls"), upstreamCa };
}
