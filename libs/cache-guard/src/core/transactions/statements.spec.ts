import { describe, expect, it } from '@jest/globals';
import { controlOf, mayWrite } from './statements.js';

describe('a statement', () => {
  it.each([
    ['BEGIN;', 'begin'],
    ['  /* a */ -- b\n start transaction read only', 'begin'],
    ['BEGIN NOT ATOMIC SELECT 1; END', undefined],
    ['commit and chain', 'commit'],
    ['END', 'commit'],
    ['ROLLBACK', 'rollback'],
    ["PREPARE TRANSACTION 'a'", 'rollback'],
    ['ROLLBACK WORK TO SAVEPOINT a', 'undo'],
    ['PREPARE plan AS SELECT 1', undefined],
    ["SELECT 'BEGIN'", undefined],
    ['beginning', undefined],
  ])('%j controls its transaction as %s', (text, control) => expect(controlOf(text)).toBe(control));

  it.each([
    ['SELECT count(*) FROM a WHERE (id IN (1, 2))', false],
    ['BEGIN; SET LOCAL role = app;', false],
    ['SELECT reprice(7)', true],
    ['SELECT "recount" (7)', true],
    ['SELECT recount(7)', true],
    ['SELECT -- the count to go with\n recount(7)', true],
    ['SELECT `count`(7)', true],
    ['SELECT recount/* all */(7)', true],
    ['SELECT DISTINCT ON (id) recount(id) FROM a', true],
    ['SELECT 1; DELETE FROM a', true],
    ['WITH gone AS (DELETE FROM a RETURNING id) SELECT * FROM gone', true],
    ['CALL reprice', true],
    ['', true],
  ])('%j may write: %s', (text, writes) => expect(mayWrite(text)).toBe(writes));
});
