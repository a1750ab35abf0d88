// Computes until it is ended, and writes a byte for each small unit of work.
const { writeSync } = require('node:fs');

const fibonacci = (n) => (n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2));

function rank(round) {
  const items = Array.from({ length: 300 }, (_, id) => ({ id, name: `item ${(id * round) % 977}` }));
  const found = JSON.parse(JSON.stringify(items)).filter((item) => /[1-7]$/.test(item.name));
  return found.sort((left, right) => left.name.length - right.name.length).length;
}

function work(round) {
  writeSync(1, rank(round) + fibonacci(20) ? '.' : '!');
  setImmediate(work, round + 1);
}

work(1);
