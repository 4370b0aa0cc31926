/** The way back to a caller with no socket, who has each whole answer at once unless it has hung up. */
export function localReply() {
  const listeners = { close: [], delivered: [] };
  const reply = {
    closed: false,
    onClose: (listener) => (reply.closed ? listener() : listeners.close.push(listener)),
    onDelivered: (listener) => listeners.delivered.push(listener),
    send() {
      if (!reply.closed) for (const listener of listeners.delivered) listener();
      reply.cut();
    },
    cut() {
      reply.closed = true;
      for (const listener of listeners.close.splice(0)) listener();
    },
  };
  return reply;
}
