// How Changesets writes a changelog. A changeset holds a whole entry with its own headings, so it is copied as it is,
// where the default would indent it as one item of a list.
export default {
  getReleaseLine: async ({ summary }) => summary,
  getDependencyReleaseLine: async () => '',
};
