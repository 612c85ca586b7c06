// Starts the page.

import { bindKeys } from "./keys.js";
import { Labeller } from "./labeller.js";
import { sleep } from "./outbox.js";
import { askName, session, signIn } from "./session.js";
import { isAsking } from "./shared/dialog.js";
import { $ } from "./shared/dom.js";
import { warn } from "./shared/toasts.js";
import { onSeek } from "./timeline.js";

const POLL_MS = 2000;
const POLLS_PER_SCAN = 6;

async function work() {
  const labeller = new Labeller();
  const { review } = labeller;
  bindKeys(labeller);
  onSeek((t_s) => review.player.seek(t_s));
  onhashchange = async () => {
    while (isAsking()) await sleep(100); // the dialog is about the episode behind it
    review.open(location.hash.slice(1));
  };
  await review.start().catch(() => review.poll());
  for (let polls = 1; ; polls++) {
    await sleep(POLL_MS);
    if (!document.hidden) await review.poll(polls % POLLS_PER_SCAN === 0);
  }
}

$("brand").title = session.folder;
$("selection").textContent = session.selection && `Only ${session.selection}`;
$("reviewer").onclick = async () => {
  if ($("unsaved").hasChildNodes()) return warn("First let your labels be saved, or give them up.");
  const name = await askName();
  if (!name) return;
  sessionStorage.reviewer = name;
  if (session.reviewer) history.replaceState(null, "", location.search);
  location.reload();
};
await signIn();
$("reviewer").textContent = session.reviewer ?? "Sign in";
if (session.reviewer) work();
else $("empty").textContent = "Sign in with your name to begin.";
