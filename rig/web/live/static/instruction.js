// An instruction that was typed on this page, for a rig whose config lacks the task.

export const setTyped = (text) => (sessionStorage.instruction = text);

/** It gives way to a task that is chosen on the rig, and to timed takes. */
export function typedFor({ task, series }) {
  return (!task && !(series && !series.over) && sessionStorage.instruction) || null;
}
