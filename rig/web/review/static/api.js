// Requests to `rig review`.

const address = new URL(location.href);

export const session = { reviewer: address.searchParams.get("reviewer"), rubric: {} };

export function url(path, query = {}) {
  const token = address.searchParams.get("token");
  return `api/${path}?${new URLSearchParams({ token, reviewer: session.reviewer, ...query })}`;
}

export const episodePath = (id, part) =>
  `episodes/${encodeURIComponent(id)}${part ? `/${part}` : ""}`;
export const videoUrl = (id, stream) => url(episodePath(id, "video"), { stream });

export async function request(target, options) {
  const response = await fetch(target, options).catch(() => {
    throw new Error(
      "`rig review` does not answer. Start it again, and open the address it prints.",
    );
  });
  if (!response.ok) throw new Error(await response.text(), { cause: response.status });
  return response;
}

export const get = async (path, query) => (await request(url(path, query))).json();

export const post = async (path, body) =>
  (await request(url(path), { method: "POST", body: JSON.stringify(body) })).json();

/** One byte of a video: has it made, or raises why it cannot be. */
export const touchVideo = (id, stream) =>
  request(videoUrl(id, stream), { headers: { Range: "bytes=0-0" } });

/** Keeps the reviewer and the episode in the address, so that a reload returns to them. */
export function remember(id = rememberedId()) {
  address.searchParams.set("reviewer", session.reviewer);
  address.hash = encodeURIComponent(id);
  history.replaceState(null, "", address);
}

export const rememberedId = () => decodeURIComponent(location.hash.slice(1));
