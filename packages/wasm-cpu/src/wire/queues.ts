/** First-in, first-out queues, one for each communicator and key. */
export class Queues<T> {
  private readonly ofContext = new Map<number, Map<number, T[]>>();

  push(context: number, key: number, item: T): void {
    let ofKey = this.ofContext.get(context);
    if (ofKey === undefined) {
      ofKey = new Map();
      this.ofContext.set(context, ofKey);
    }
    const queue = ofKey.get(key);
    if (queue === undefined) ofKey.set(key, [item]);
    else queue.push(item);
  }

  peek(context: number, key: number): T | undefined {
    return this.ofContext.get(context)?.get(key)?.[0];
  }

  last(context: number, key: number): T | undefined {
    return this.ofContext.get(context)?.get(key)?.at(-1);
  }

  shift(context: number, key: number): T | undefined {
    const ofKey = this.ofContext.get(context);
    const queue = ofKey?.get(key);
    if (queue?.length === 1) ofKey!.delete(key);
    return queue?.shift();
  }

  /** Removes and returns all that a communicator has. */
  drop(context: number): T[] {
    const items = [...(this.ofContext.get(context)?.values() ?? [])].flatMap((queue) => queue);
    this.ofContext.delete(context);
    return items;
  }
}
