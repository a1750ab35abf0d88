// Spins in JIT-compiled code for half a second of CPU time.
"use strict";

/** @param {number} count */
function hotLoop(count) {
  let sum = 0;
  for (let index = 0; index < count; index++) sum = (sum * 31 + index) % 1000003;
  return sum;
}

while (process.cpuUsage().user < 500000) hotLoop(300000);
