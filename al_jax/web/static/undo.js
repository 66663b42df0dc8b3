// Undo. The server keeps what can be undone, so it survives a reload.

import { ask, refreshState, state, toast } from "./common.js";

// An undo that got no reply. It may have been done, so pressing again asks for the same one.
let unsettled = null;

// Undoes the last action. Returns its number, and the card of its image if it was an answer.
export async function undoLast() {
  if (unsettled?.action < state.undo?.action) unsettled = null;
  if (!unsettled) await refreshState();
  const last = unsettled ?? state.undo;
  if (!last) {
    toast("Nothing to undo");
    return {};
  }
  unsettled = last;
  const { card } = await ask("undo", { action: last.action }).catch((error) => {
    if (error.isRefusal) unsettled = null;
    throw error;
  });
  unsettled = null;
  await refreshState();
  toast(`Undid ${last.text}`);
  return { action: last.action, card };
}
