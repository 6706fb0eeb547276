import { receiveMessageOnPort, type MessagePort } from 'node:worker_threads';

/** Gives `take` the next message without the event loop, and returns whether there was one. */
export function pollPort<Message>(port: MessagePort, take: (message: Message) => void): boolean {
  const received = receiveMessageOnPort(port);
  if (received !== undefined) take(received.message as Message);
  return received !== undefined;
}
