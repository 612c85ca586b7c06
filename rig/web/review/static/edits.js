// An edit is what one key says of an episode. Its forms are declared in actions.py.

import { session } from "./session.js";
import { joined, seconds } from "./shared/dom.js";

export const percent = (share) => `${Math.round(100 * share)}%`;
export const reasonTitle = (key) => session.rubric[key] ?? key;
export const shortId = (id) => id.slice(-8);
export const episodes = (count) => `${count} episode${count === 1 ? "" : "s"}`;

const phase = ({ name, start_s }) => `phase “${name}” at ${seconds(start_s)}`;

/** The kinds of label that are lists of spans, each with the key that marks both ends. */
export const SPANS = {
  recoveries: { noun: "recovery", key: "C" },
  interventions: { noun: "intervention", key: "T" },
};

export function inWords({ kind, value, reason, start_s, stop_s, add = [], remove = [] }) {
  const changes = (say) => [...add.map(say), ...remove.map((span) => `cleared ${say(span)}`)];
  const span = (one) => `${SPANS[kind].noun} ${one.start_s.toFixed(2)} to ${seconds(one.stop_s)}`;
  const words = {
    review: () => (value === "accept" ? "accepted" : joined("rejected", reasonTitle(reason))),
    outcome: () => `outcome ${value}`,
    grade: () => `grade ${percent(value)}`,
    instruction: () => `instruction “${value}”`,
    trim: () =>
      joined(
        start_s !== undefined && `trim start at ${seconds(start_s)}`,
        stop_s !== undefined && `trim end at ${seconds(stop_s)}`,
      ),
    phases: () => changes(phase).join(", "),
    recoveries: () => changes(span).join(", "),
    interventions: () => changes(span).join(", "),
    discarded: () => (value ? "discarded" : "restored"),
    tags: () =>
      `tags ${Object.entries(value)
        .map((tag) => tag.join("="))
        .join(", ")}`,
    flag: () => `flagged: ${value.text}`,
  };
  return (words[kind]?.() ?? kind) || `no further ${kind}`;
}

/** Returns the episode as it will be once the edit is saved, as far as the next key needs it. */
export function withEdit(episode, { kind, value, add = [], remove = [], ...ends }) {
  if (kind === "trim") return { ...episode, trim: { ...episode.trim, ...ends } };
  if (kind !== "phases" && !SPANS[kind]) return { ...episode, [kind]: value };
  const gone = remove.map((span) => JSON.stringify(span));
  const kept = episode[kind].filter((span) => !gone.includes(JSON.stringify(span)));
  return { ...episode, [kind]: [...kept, ...add].sort((a, b) => a.start_s - b.start_s) };
}
