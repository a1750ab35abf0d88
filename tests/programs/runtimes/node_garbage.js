// Blocks its loop with a function that keeps the collector busy. Needs --expose-gc.
const kept = [];

function hoard() {
  for (let i = 0; i < 100000; i++) kept.push({ i, text: `item ${i}` });
  while (process.cpuUsage().user < 800000) globalThis.gc();
}

setTimeout(hoard);
