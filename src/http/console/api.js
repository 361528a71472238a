// Calls to the API.

/** Keeps the digits of numbers in users' JSON, which a double could change. */
function parse(text) {
  const plain = JSON.parse(text);
  const exact = JSON.parse(text, (_, value, { source } = {}) => (typeof value === "number" && source ? JSON.rawJSON(source) : value));
  const restore = (node, twin) => {
    if (typeof node !== "object" || node === null) return;
    for (const name of Object.keys(node)) {
      if (name === "data" || name === "context") node[name] = twin[name];
      else restore(node[name], twin[name]);
    }
  };
  restore(plain, exact);
  return plain;
}

export class Problem extends Error {
  constructor({ code, detail }) {
    super(detail);
    this.code = code;
  }
}

/** Gives up after `seconds`. The service itself takes up to 30 to apply a write. */
export async function call(method, path, { query = {}, body, headers = {}, seconds = 45, token = sessionStorage.getItem("token") } = {}) {
  const given = new URLSearchParams(Object.entries(query).flatMap(([name, value]) => [value].flat().filter(Boolean).map((one) => [name, one])));
  const request = { method, body, headers: { ...headers, ...(token && { authorization: `Bearer ${token}` }) }, signal: AbortSignal.timeout(seconds * 1000) };
  let response, answer;
  try {
    response = await fetch(`v1/${path}?${given}`, request);
    // What is not JSON comes from a proxy.
    answer = parse(await response.text());
  } catch {
    const doubt = method === "GET" ? "" : " The request may or may not have reached it.";
    throw new Problem({ code: "unavailable", detail: `The service does not answer.${doubt}` });
  }
  if (!response.ok) throw new Problem(answer);
  return answer;
}

export const get = (path, query) => call("GET", path, { query });

/** A browser drops `.` and `..` from a path, however they are encoded. */
export function callActivity(method, id, options, suffix = "") {
  const [segment, headers] = /^\.\.?$/.test(id) ? ["-", { "eventwait-activity-id": id }] : [encodeURIComponent(id)];
  return call(method, `activities/${segment}${suffix}`, { ...options, headers });
}
