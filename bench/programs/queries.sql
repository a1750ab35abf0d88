-- A few seconds of sorting, indexing, joining and string work, all in memory. Prints its seconds.
CREATE TABLE clock AS SELECT julianday('now') AS start;
CREATE TABLE items AS
  WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 600000)
  SELECT n AS id, n * 7919 % 100003 AS owner, printf('%x-item-%d', n * 2654435761, n) AS name
  FROM numbers;
CREATE INDEX by_name ON items(name);
CREATE INDEX by_owner ON items(owner);
CREATE TABLE totals AS
  SELECT a.owner, count(*), max(upper(b.name)) FROM items a JOIN items b ON b.owner = a.id
  WHERE a.name LIKE '%1%' GROUP BY a.owner ORDER BY 3;
SELECT (julianday('now') - start) * 86400 FROM clock;
