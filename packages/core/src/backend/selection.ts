/** Which backend a communicator runs on, and why. */
export interface Selection {
  readonly chosen: string;
  /** For each other candidate, why it was not taken. */
  readonly passedOver: Readonly<Record<string, string>>;
  /** What the chosen backend says of itself, such as its library's version and the transports in use. */
  readonly details: Readonly<Record<string, string>>;
}
