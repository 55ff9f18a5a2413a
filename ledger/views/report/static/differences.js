// What differs between two sequences, and between the words of two texts.

const MOST_EDITS = 1500;

// The places [i, j] of a longest common subsequence, by Myers's algorithm. Null past MOST_EDITS differences.
function common(a, b) {
  const rounds = [];
  const cameDown = (before, d, k) => k === -d || (k !== d && before[k - 1 + d - 1] < before[k + 1 + d - 1]);
  for (let d = 0; d <= MOST_EDITS; d++) {
    const before = rounds.at(-1);
    const reach = new Int32Array(2 * d + 1); // by diagonal k + d: how far into `a` a path with d edits gets
    rounds.push(reach);
    for (let k = -d; k <= d; k += 2) {
      let x = d === 0 ? 0 : cameDown(before, d, k) ? before[k + d] : before[k + d - 2] + 1;
      while (x < a.length && x - k < b.length && a[x] === b[x - k]) x++;
      reach[k + d] = x;
      if (x >= a.length && x - k >= b.length) return traceBack(k);
    }
  }
  return null;

  function traceBack(k) {
    const pairs = [];
    for (let d = rounds.length - 1; d >= 0; d--) {
      const down = d > 0 && cameDown(rounds[d - 1], d, k);
      const start = d === 0 ? 0 : down ? rounds[d - 1][k + d] : rounds[d - 1][k + d - 2] + 1;
      for (let x = rounds[d][k + d] - 1; x >= start; x--) pairs.push([x, x - k]);
      k += down ? 1 : -1;
    }
    return pairs.reverse();
  }
}

// Rows of [left, right]: equal items side by side, and the rest paired in order. A missing item is undefined.
function aligned(left, right, keyOf) {
  const rows = [];
  let [i, j] = [0, 0];
  for (const [x, y] of [...(common(left.map(keyOf), right.map(keyOf)) ?? []), [left.length, right.length]]) {
    while (i < x || j < y) rows.push([i < x ? left[i++] : undefined, j < y ? right[j++] : undefined]);
    if (x < left.length) rows.push([left[i++], right[j++]]);
  }
  return rows;
}

// The marks of what was removed from the left text, and of what was added to the right.
// Texts that differ in too many words are compared by lines.
function differenceMarks(left, right) {
  for (const pattern of [/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|\d+\.\d+|[\p{L}\p{N}\p{M}]+|\s+|[^]/gu, /.+\n?|[^]/g]) {
    const tokens = [left, right].map((text) => text.match(pattern) ?? []);
    const pairs = common(...tokens);
    if (pairs) return tokens.map((each, side) => unmatched(each, new Set(pairs.map((pair) => pair[side])), side ? "added" : "removed"));
  }
  return [[[0, left.length, "removed"]], [[0, right.length, "added"]]];
}

function unmatched(tokens, kept, name) {
  const marks = [];
  let at = 0;
  tokens.forEach((token, place) => {
    const last = marks.at(-1);
    const bridges = token === " " && last?.[1] === at && place + 1 < tokens.length && !kept.has(place + 1);
    if (!kept.has(place) || bridges) {
      if (last?.[1] === at) last[1] += token.length;
      else marks.push([at, at + token.length, name]);
    }
    at += token.length;
  });
  return marks;
}
