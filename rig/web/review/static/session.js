// Who reviews which folder, and requests in their name.

import * as api from "./shared/api.js";
import { ask } from "./shared/dialog.js";

export const session = { ...(await api.get("setup")), reviewer: null };

/** The key under which the browser keeps something of this reviewer's work on this folder. */
export const storageKey = (what) => JSON.stringify([what, session.folder, session.reviewer]);

const signed = (query) => ({ reviewer: session.reviewer, ...query });
export const get = (path, query) => api.get(path, signed(query));
export const post = (path, body) => api.post(path, body, signed());

export const episodePath = (id, ...part) => ["episodes", encodeURIComponent(id), ...part].join("/");
export const videoUrl = (id, stream) => api.url(episodePath(id, "video"), { stream });

/** Asks for one byte of a video, which has it made or raises why it cannot be. */
export const touchVideo = (id, stream) =>
  api.request(videoUrl(id, stream), { headers: { Range: "bytes=0-0" }, signal: null });

/** Resolves with the name as labels will bear it, or with null if none is given. */
export async function askName(problem = null) {
  const offered = [...new Set([localStorage.reviewer, session.login].filter(Boolean))];
  const name = await ask({
    title: "Your name, for the labels that you write",
    content: problem,
    field: {},
    options: offered.map((value) => ({ value, title: `I am ${value}` })),
  });
  return name && checked(name);
}

const checked = (reviewer) =>
  api.get("reviewer", { reviewer }).catch((error) => askName(error.message));

/** The name belongs to the tab. It leaves the address, which may be passed to a colleague. */
export async function signIn() {
  const address = new URL(location.href);
  const given = address.searchParams.get("reviewer");
  address.searchParams.delete("reviewer");
  history.replaceState(null, "", address);
  session.reviewer = given ? await checked(given) : sessionStorage.reviewer || (await askName());
  if (session.reviewer) localStorage.reviewer = sessionStorage.reviewer = session.reviewer;
}
