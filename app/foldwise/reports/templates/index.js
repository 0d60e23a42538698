// Trains through the service's own routes, and keeps the lists fresh while jobs run.
const form = document.getElementById("train");
const { key, file, target, model } = form.elements;
const status = form.querySelector("[role=status]");
// Without any password that the address holds, which fetch would refuse.
const home = location.origin + location.pathname;
let dataset = null;
let trained = false;

async function call(method, path, body) {
  const headers = key ? { Authorization: `Bearer ${key.value}` } : {};
  const answer = await fetch(new URL(path, home), { method, headers, body });
  if (answer.status === 401) throw new Error("That is not the API key.");
  const result = await answer.json().catch(() => ({}));
  if (!answer.ok) throw new Error(result.detail ?? `The answer was HTTP ${answer.status}.`);
  return result;
}

function say(text, failed = false) {
  status.textContent = text;
  status.className = failed ? "failed" : "";
}

// One step at a time; then the focus goes to what the step returns, or back to where it was.
async function step(action) {
  const fields = form.querySelector("fieldset");
  let next = document.activeElement;
  fields.disabled = true;
  try {
    next = (await action()) ?? next;
  } catch (error) {
    say(error.message, true);
  }
  fields.disabled = false;
  next.focus();
}

async function upload() {
  const [chosen] = file.files;
  const unused = trained ? null : dataset;
  [dataset, trained, target.disabled] = [null, false, true];
  target.replaceChildren();
  if (unused) await call("DELETE", `datasets/${unused}`).catch(() => {});
  if (!chosen) return say("Choose a file.");
  if (key && !key.value) return say("Give the API key, and the file will be read."), key;
  say(`Reading ${chosen.name}…`);
  const { id, rows, columns, warnings } = await call("POST", "datasets", chosen);
  for (const { name, type } of columns) target.add(new Option(`${name} (${type})`, name));
  [dataset, target.disabled, target.selectedIndex] = [id, false, columns.length - 1];
  const size = `${rows.toLocaleString("en")} rows and ${columns.length} columns.`;
  say([size, ...warnings.map((warning) => warning.message)].join(" "));
  return target;
}

async function train() {
  const spec = { dataset, target: target.value, name: model.value.trim() || null };
  let job = await call("POST", "jobs", JSON.stringify(spec));
  trained = true;
  while (job.status === "queued" || job.status === "running") {
    const { done, total } = job.progress;
    const progress = job.note ?? `Training: ${done} of ${total} steps…`;
    say(job.status === "queued" ? "Waiting for a worker…" : progress);
    job = await call("GET", `jobs/${job.id}?wait=1`);
  }
  if (!job.model) throw new Error(job.error?.detail ?? "The job was cancelled.");
  say("Trained.");
  location.assign(new URL(`models/${job.model}/report.html`, home));
}

async function refresh() {
  const lists = document.getElementById("lists");
  if (!lists.hasAttribute("data-busy")) return;
  try {
    const text = await (await fetch(home + location.search)).text();
    const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("lists");
    if (fresh && !fresh.isEqualNode(lists)) {
      const focused = document.activeElement.id;
      lists.replaceWith(fresh);
      if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
    }
  } finally {
    setTimeout(refresh, 2000);
  }
}

file.addEventListener("change", () => step(upload));
key?.addEventListener("change", () => file.files.length && !dataset && step(upload));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  step(dataset ? train : upload);
});
setTimeout(refresh, 2000);
