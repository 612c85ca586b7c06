// Starts the page.

import { get, remember, rememberedId, session } from "./api.js";
import { Desk } from "./desk.js";
import { $, tell, write } from "./dom.js";
import { bindKeys } from "./keys.js";
import { onSeek } from "./timeline.js";

const POLL_MS = 15000;
const desk = new Desk();

async function signIn(name) {
  for (;;) {
    name ||= await write("Your name, for the labels that you write", localStorage.reviewer ?? "");
    try {
      if (name) return Object.assign(session, await get("hello", { reviewer: name }));
    } catch (error) {
      tell(error.message, true);
      name = null;
    }
  }
}

await signIn(session.reviewer);
$("reviewer").textContent = localStorage.reviewer = session.reviewer;
$("brand").title = session.folder;
$("reviewer").onclick = async () => {
  const name = await write("Who reviews now?", session.reviewer);
  if (!name) return;
  await signIn(name);
  remember("");
  location.reload();
};
remember();
bindKeys(desk);
onSeek((t_s) => desk.player.seek(t_s));
desk.run(async () => {
  await desk.refresh(true);
  await desk.open(rememberedId() || desk.list.others()[0]);
});
setInterval(() => {
  if (!document.hidden) desk.refresh(true).catch((error) => tell(error.message, true));
}, POLL_MS);
