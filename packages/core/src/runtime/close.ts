/** The end of a communicator on one rank. */
import type { Context } from './context.js';
import { driver } from './driver.js';

/** Waits for what is pending, tells the peers that this rank has left, and frees the communicator's parts. Idempotent. */
export function close(context: Context): Promise<void> {
  context.closing ??= shutDown(context);
  return context.closing;
}

async function shutDown(context: Context): Promise<void> {
  const { mailbox } = context;
  mailbox.close();
  // If a custom op or the body of a composed call has called `close`, that code returns first.
  if (driver.userDepth > 0) await Promise.resolve();
  if (context.pending > 0) {
    await new Promise<void>((resolve) => {
      context.onIdle = resolve;
    });
  }
  for (const attachment of [...context.attachments]) await attachment.close();
  context.left = true;
  mailbox.stop();
  context.peers.sayGoodbye();
  context.link.cancel(context.route);
  context.engine.close();
  await context.session.detach(context);
  // Whoever awaits `close` must find the handles that it waited for settled.
  driver.deliverAll();
}
