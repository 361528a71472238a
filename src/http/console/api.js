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

export async function call(method, path, { query = {}, body } = {}) {
  const token = sessionStorage.getItem("token");
  const given = new URLSearchParams(Object.entries(query).flatMap(([name, value]) => [value].flat().filter(Boolean).map((one) => [name, one])));
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const response = await fetch(`v1/${path}?${given}`, { method, headers, body }).catch(() => {
    throw new Problem({ code: "unavailable", detail: "The service does not answer." });
  });
  const answer = parse(await response.text());
  if (!response.ok) throw new Problem(answer);
  return answer;
}

export const get = (path, query) => call("GET", path, { query });

export const activityPath = (id) => `activities/${encodeURIComponent(id)}`;
