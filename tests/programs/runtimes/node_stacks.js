// Makes system calls from many kinds of frame, and prints the stack that V8 itself gives for each.
// Needs --allow-natives-syntax, to put functions in a tier, and --expose-gc. Runs until its input
// ends.
const fs = require("node:fs");
const vm = require("node:vm");
const { Worker, isMainThread } = require("node:worker_threads");

const expected = {};
const native = (name) => new Function("f", `return %${name}(f)`);
const [prepare, optimise, baseline, status] = [
  "PrepareFunctionForOptimization",
  "OptimizeFunctionOnNextCall",
  "CompileBaseline",
  "GetOptimizationStatus",
].map(native);
Error.stackTraceLimit = Infinity;
Error.prepareStackTrace = (_, sites) =>
  sites
    .filter((site) => site.getLineNumber() && !site.isAsync())
    .map((site) => [site.getFunctionName(), site.getScriptNameOrSourceURL(), site.getLineNumber()]);

function note(label) {
  const holder = {};
  Error.captureStackTrace(holder, note);
  expected[label] = holder.stack;
  return `/absent/${label}`;
}

function mark(label) {
  if (label) fs.existsSync(note(label));
  return 1;
}

function inner(label) {
  const first = mark(label && `${label}-first`);
  return first + mark(label);
}

function middle(label) {
  return inner(label) + 1;
}

function outer(label) {
  const sum = middle(label);
  return sum + 1;
}

function tiers(prefix) {
  const functions = [inner, middle, outer];
  outer(`${prefix}interpreted`);
  functions.forEach(baseline);
  outer(`${prefix}baseline`);
  functions.forEach(prepare);
  outer(`${prefix}warm`);
  optimise(outer);
  outer(`${prefix}optimised`);
  expected[`${prefix}is-optimised`] = Boolean(status(outer) & 16);
}

class Basket {
  constructor() {
    mark("constructor");
  }
  get total() {
    return mark("getter");
  }
  static größe𝒳() {
    mark("unicode");
  }
}

function* generate() {
  yield 1;
  yield mark("generator");
}

async function later() {
  await null;
  mark("async");
}

function shapes() {
  new Basket().total;
  Basket.größe𝒳();
  [...generate()];
  [2, 1].sort(() => mark("sort"));
  JSON.stringify({ toJSON: () => mark("native") });
  "a".replace(/a/, function replacer() {
    mark("regexp");
  });
  const table = {};
  table.inferred = function () {
    mark("inferred");
  };
  table.inferred();
  eval("\n\nmark('eval')\n//# sourceURL=made-up.js");
  const options = { filename: "offset.js", lineOffset: 100 };
  vm.runInThisContext("(mark) => {\r\n//\u2028\rmark('line-ends')}", options)(mark);
  // Enough variables and bytecode for the wide forms of both.
  const names = Array.from({ length: 300 }, (_, i) => `v${i}`);
  const body = names.map((name) => `let ${name} = mark();\n`).join("");
  const wide = vm.runInThisContext(
    `(function wide(mark, label) {${body} mark(label);\nreturn () => ${names.join("+")}})`,
    "wide.js",
  );
  wide(mark, "wide");
  baseline(wide);
  wide(mark, "wide-baseline");
}

// Young function objects move, and their memory is used again, before the recorder can look.
function churn(round) {
  const make = (name) => vm.runInThisContext(`(function ${name}(f, x) {\nf(x)})`, `${name}.js`);
  make(`churn${round}`)(mark, `churn-${round}`);
  globalThis.gc(round % 8 ? { type: "minor" } : undefined);
}

function finish() {
  fs.writeSync(1, JSON.stringify(expected) + "\n");
  fs.readSync(0, Buffer.alloc(1));
}

if (!isMainThread) {
  tiers("worker-");
  finish();
} else if (process.argv[2] === "worker") {
  new Worker(__filename);
} else if (process.argv[2] === "churn") {
  for (let round = 0; round < 200; round++) churn(round);
  finish();
} else {
  tiers("");
  shapes();
  later();
  setTimeout(function timer() {
    mark("timer");
    finish();
  });
}
