// Spends 60, 30 and 10% of its time in three functions, for that many seconds of CPU time.
function spin(rounds) {
  let value = 1;
  for (let i = 0; i < rounds; i++) value = (Math.imul(value, 31) + i) | 0;
  return value;
}

const sixty = () => spin(60000) + 1;
const thirty = () => spin(30000) + 1;
const ten = () => spin(10000) + 1;

function main(seconds) {
  let sum = 0;
  console.log("ready");
  while (process.cpuUsage().user < seconds * 1e6)
    for (let i = 0; i < 20; i++) sum ^= sixty() ^ thirty() ^ ten();
  return sum;
}

main(Number(process.argv[2]));
