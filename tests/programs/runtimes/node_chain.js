// Each short function calls the next in a different way, for that many seconds of CPU time.
const { cpuUsage } = process;
const table = new Map([[1, 2]]);

function sixth(value) {
  return value + table.get(1);
}

function fifth(value) {
  return sixth(value, "more", "arguments") + (/b+/.test("abbc") ? 1 : 0);
}

function fourth(value) {
  return [value, 1].map(fifth)[0];
}

class Third {
  constructor(value) {
    this.value = fourth.apply(null, [value]);
  }
}

function second(value) {
  return new Third(value).value + `${value & 7}`.length;
}

function first(value) {
  return second(value) & 0xffff;
}

function main(seconds) {
  let value = 0;
  while (cpuUsage().user < seconds * 1e6) for (let i = 0; i < 20000; i++) value = first(value);
  return value;
}

main(Number(process.argv[2]));

// Its functions can be named only while it lives, so it stays until its input ends.
console.log('done');
process.stdin.resume();
