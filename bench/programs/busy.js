// Keeps the compiler and the collector busy for the given number of seconds.
const end = Date.now() + 1000 * Number(process.argv[2]);
for (let round = 0; Date.now() < end; round++) {
  const score = new Function('item', `return item.id * ${round} % 977 + item.name.length`);
  const items = Array.from({ length: 20000 }, (_, id) => ({ id, name: `item ${id}` }));
  JSON.parse(JSON.stringify(items)).sort((left, right) => score(left) - score(right));
}
