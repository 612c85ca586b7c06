// Requests to the server that this page came from.

const TIMEOUT_MS = 30_000;

// A restarted server has a new token. The first tab that is opened with it tells the others.
localStorage.token = new URLSearchParams(location.search).get("token");
addEventListener("storage", ({ key, newValue }) => {
  if (key === "token") history.replaceState(null, "", `?token=${newValue}${location.hash}`);
});

/** `refused` tells a request that is wrong from one that may succeed later. */
export class RequestError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
    this.refused = status >= 400 && status < 500 && status !== 403;
  }
}

/** The address of `/api/PATH` with the token, also for a video or a WebSocket. */
export function url(path, query = {}) {
  const token = new URLSearchParams(location.search).get("token");
  return new URL(`api/${path}?${new URLSearchParams({ token, ...query })}`, location.href).href;
}

/** Resolves with the whole answer as text, or rejects with a `RequestError`. */
export async function request(address, options = {}) {
  let response, text;
  try {
    response = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MS), ...options });
    text = await response.text();
  } catch {
    throw new RequestError(
      "The server does not answer. If it has ended, start it again and open the address it prints.",
    );
  }
  if (!response.ok) throw new RequestError(text, response.status);
  return text;
}

export const get = async (path, query, timeout_ms = TIMEOUT_MS) =>
  JSON.parse(await request(url(path, query), { signal: AbortSignal.timeout(timeout_ms) }));

export async function post(path, body, query, timeout_ms = TIMEOUT_MS) {
  const [signal, json] = [AbortSignal.timeout(timeout_ms), JSON.stringify(body)];
  return JSON.parse(await request(url(path, query), { method: "POST", body: json, signal }));
}
