export const ANSWER = { id: "ord_5f2c81d07a", status: "accepted", currency: "eur", total: 12_950 };

/** One process in the foreground, which touches nothing outside its folder and never drops a connection. */
const configOf = (http: string): string => `
  daemon off;
  pid nginx.pid;
  error_log stderr notice;
  worker_processes 1;
  events { worker_connections 4096; }
  http {
    access_log off;
    keepalive_requests 1000000000;
    keepalive_timeout 1h;
    ${["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((use) => `${use}_temp_path ${use};`).join(" ")}
    ${http}
  }`;

/** The API does next to nothing, so that the cores are left to the proxy in front of it. */
export const apiConfig = (port: number): string =>
  configOf(`
    server {
      listen 127.0.0.1:${port};
      default_type application/json;
      location = /status { stub_status; }
      location = /orders { return 201 '${JSON.stringify(ANSWER)}'; }
      location / { return 200 '${JSON.stringify(ANSWER)}'; }
    }`);

export const proxyConfig = (port: number, upstream: string): string =>
  configOf(`
    upstream api { server ${new URL(upstream).host}; keepalive 128; keepalive_requests 1000000000; }
    server {
      listen 127.0.0.1:${port};
      location / { proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection ""; }
    }`);
