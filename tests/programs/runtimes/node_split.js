// Spends 60, 30 and 10% of its time in three functions, for that many seconds of CPU time.
function spin(rounds) {
  let value = 1;
  for (let i = 0; i < rounds; i++) value = (Math.imul(value, 31) + i) | 0;
  return value;
}

const sixty = (unit) => spin(6 * unit) + 1;
const thirty = (unit) => spin(3 * unit) + 1;
const ten = (unit) => spin(unit) + 1;

function main(seconds) {
  let sum = 0;
  console.log("ready");
  while (process.cpuUsage().user < seconds * 1e6)
    for (let i = 0; i < 20; i++) {
      // Rounds differ in length, or they could keep step with the samples.
      const unit = (5000 + Math.random() * 10000) | 0;
      sum ^= sixty(unit) ^ thirty(unit) ^ ten(unit);
    }
  return sum;
}

main(Number(process.argv[2]));
