// Reads a JSON list of SQL texts from standard input, and prints the rows of each as a line of JSON.
import { readFileSync } from "node:fs";
import { DuckDBInstance } from "@duckdb/node-api";

/**
 * JSON.stringify has no way to write an integer beyond 2^53.
 * @param {unknown} value
 * @returns {string}
 */
function cellText(value) {
  if (typeof value === "bigint") return value.toString();
  return JSON.stringify(typeof value === "object" && value !== null ? value.toString() : value);
}

const settings = { threads: "1", autoinstall_known_extensions: "false" };
const connection = await (await DuckDBInstance.create(":memory:", settings)).connect();
for (const text of JSON.parse(readFileSync(0, "utf8"))) {
  const result = await connection.runAndReadAll(text);
  const rows = result.getRows().map((row) => `[${row.map(cellText).join(",")}]`);
  console.log(`{"columns": ${JSON.stringify(result.columnNames())}, "rows": [${rows.join(",")}]}`);
}
