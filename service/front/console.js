// The console. Tasks write much of what it shows, so it inserts everything as text. The only HTML
// is a task's report, in a frame that runs no script.
"use strict";

const header = document.querySelector("header");
const main = document.querySelector("main");
const LIVE = ["queued", "running", "waiting", "verifying"];
const BUTTON_DELAY_MS = 600;
let generation = 0;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child !== null));
  return element;
}

// Shows characters that could reorder or hide text as escapes.
const plain = (text) => String(text ?? "").replace(/[^\P{C}\n\t]/gu, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);
const code = (text) => make("code", {}, plain(text));
const link = (to, text) => make("a", { href: "#" + to }, text);
const card = (id, title, ...children) => make("section", { id, className: "wide" }, make("h2", {}, title), ...children);
const none = () => make("small", {}, "None.");
const notice = make("p", { id: "notice", className: "bad" });

function table(heads, rows) {
  if (!rows.length) return none();
  const line = (tag, cells) => make("tr", {}, cells.map((cell) => make(tag, {}, cell)));
  return make("table", {}, line("th", heads), rows.map((cells) => line("td", cells)));
}

function status(task) {
  const isGood = task.status === "success" || (task.status === "exited" && task.exit_code === 0);
  return make("b", { className: LIVE.includes(task.status) ? "warn" : isGood ? "good" : "bad" }, task.status);
}

async function fetched(method, path, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, { method, body: body && JSON.stringify(body), headers: token ? { Authorization: "Bearer " + token } : {} });
  if (response.ok) return response;
  const { error } = await response.json();
  throw Object.assign(new Error(`${error.reason}${error.cure ? "; " + error.cure : ""}`), { status: response.status });
}

const json = async (path) => (await fetched("GET", path)).json();
const text = async (path) => (await fetched("GET", path)).text();

// A button may appear where another was just clicked. So it ignores clicks until it has been
// visible for a moment, and always ignores the second click of a double click.
function button(label, method, path, body) {
  const made = make("button", { className: label.toLowerCase(), disabled: true }, label);
  const enable = () => (made.disabled = false);
  made.onclick = (event) => {
    if (event.detail > 1) return;
    made.disabled = true;
    fetched(method, path, body).then(route, (error) => {
      Object.assign(notice, { textContent: plain(error.message), isPassing: false });
      enable();
    });
  };
  setTimeout(enable, BUTTON_DELAY_MS);
  return made;
}

// What has not changed is left alone, so that a click or a selection is not lost.
function show(id, facts, build) {
  const old = document.getElementById(id);
  const stamp = JSON.stringify(facts);
  if (old?.stamp === stamp) return;
  const made = Object.assign(build(), { stamp });
  if (old) old.replaceWith(made);
  else main.append(made);
}

function showRequests(requests) {
  const answer = (request, label, decision) => button(label, "POST", `/v1/tasks/${request.task}/requests/${request.question}`, decision);
  const always = (request) => (["host", "registries"].includes(request.kind) ? [answer(request, "Always", { granted: true, always: true })] : []);
  const row = (request) => [link("/tasks/" + request.task, request.task), request.kind, code(request.target), [answer(request, "Grant", { granted: true }), ...always(request), answer(request, "Deny", { granted: false })]];
  show("requests", requests, () => card("requests", "Waiting for an answer", table(["Task", "Kind", "Asks for", ""], requests.map(row))));
}

// Each view fetches its data and returns a function that draws it. That function returns whether
// the view should be refreshed.
async function tasksView(after) {
  const [{ requests }, live, page] = await Promise.all([json("/v1/requests"), json("/v1/tasks?status=live&limit=500"), json("/v1/tasks" + (after ? "?after=" + after : ""))]);
  const row = (task) => [link("/tasks/" + task.id, task.id), status(task), task.labels.caller ?? "", code((task.harness || task.command || "(idle)").slice(0, 80)), task.created.slice(0, 19).replace("T", " ")];
  const listed = (tasks) => table(["Task", "Status", "Caller", "Work", "Made (UTC)"], tasks.map(row));
  return () => {
    showRequests(requests);
    show("live", live, () => card("live", "Live", listed(live.tasks)));
    show("ended", page, () => card("ended", "Ended", listed(page.tasks.filter((task) => !LIVE.includes(task.status))), page.next && link("/older/" + page.next, "Older")));
    return true;
  };
}

async function taskView(id) {
  const path = "/v1/tasks/" + id;
  const task = await json(path);
  const isLive = LIVE.includes(task.status);
  const started = (promise) => promise.catch((error) => (error.status === 409 ? "" : Promise.reject(error)));
  const outputs = await Promise.all(["stdout", "stderr"].map((stream) => started(text(`${path}/output?offset=-65536&stream=${stream}`))));
  const { requests } = await json(path + "/requests");
  // Making the report freezes a live task for a moment, so it is made again only when the status moves.
  const isStale = document.getElementById("report")?.stamp !== JSON.stringify(task.status);
  const report = isStale ? await started(text(path + "/report")) : "";
  return () => {
    const stop = isLive ? button("Cancel", "POST", path + "/cancel", {}) : null;
    show("task", [task.status, task.waiting_for], () => card("task", "Task", make("p", {}, code(id), " ", status(task), " ", plain(task.waiting_for || task.reason), " ", stop)));
    showRequests(requests);
    document.getElementById("requests").hidden = !requests.length;
    show("output", outputs, () => card("output", "Output", outputs.some(Boolean) ? outputs.map((output, index) => make("pre", { className: index ? "list warn" : "list" }, plain(output))) : none()));
    show("report", task.status, () => make("iframe", { id: "report", sandbox: "", title: "Report", srcdoc: report.replace(/<nav>.*?<\/nav>/s, "") }));
    return isLive;
  };
}

async function harnessesView() {
  const { harnesses } = await json("/v1/harnesses");
  return () => {
    for (const harness of harnesses) {
      const standing = (revision) => (revision.digest === harness.approved?.digest ? make("b", { className: "good" }, "runs now") : revision.approved ? "approved" : revision.approved_by ? "approved for callers, by " + plain(revision.approved_by) : "not approved");
      const row = (revision) => [link("/revisions/" + revision.digest, revision.digest.slice(0, 16)), standing(revision), plain(revision.by), revision.time.slice(0, 19).replace("T", " ")];
      main.append(card("harness-" + harness.name, harness.name, table(["Revision", "Standing", "By", "Saved (UTC)"], harness.revisions.reverse().map(row))));
    }
    if (!harnesses.length) main.append(card("harnesses", "Harnesses", none()));
  };
}

// Shows every line from the first that differs to the last, so that no change can be overlooked.
function difference({ before, after }) {
  const [old, made] = [before, after].map((file) => (file ? file.text.split("\n") : []));
  let start = 0;
  let end = 0;
  while (start < Math.min(old.length, made.length) && old[start] === made[start]) ++start;
  while (start + end < Math.min(old.length, made.length) && old.at(-1 - end) === made.at(-1 - end)) ++end;
  const lines = (list, sign, className) => list.map((line) => make("p", { className }, sign + plain(line)));
  const mode = before && after && before.executable !== after.executable ? [`executable: ${after.executable}`] : [];
  return make("div", { className: "list" }, lines(mode, "! ", "warn"), lines(old.slice(Math.max(0, start - 3), start), "  ", ""), lines(old.slice(start, old.length - end), "- ", "bad"),
    lines(made.slice(start, made.length - end), "+ ", "good"), lines(made.slice(made.length - end).slice(0, 3), "  ", ""));
}

async function revisionView(digest, against) {
  const path = "/v1/revisions/" + digest;
  const [revision, comparison, { harnesses }] = await Promise.all([json(path), json(`${path}/diff${against ? "?against=" + against : ""}`), json("/v1/harnesses")]);
  const others = harnesses.find((harness) => harness.name === revision.name).revisions.filter((other) => other.digest !== digest);
  return () => {
    const act = [revision.approved ? null : button("Approve", "PUT", path + "/approval"), revision.approved_by ? button("Withdraw", "DELETE", path + "/approval") : null];
    const ask = (line) => make("p", { className: comparison.new_asks.includes(line) ? "bad" : "" }, plain(line));
    main.append(
      card("revision", revision.name, make("p", {}, code(digest), " ", act), make("nav", {}, others.map((other) => link(`/revisions/${digest}/${other.digest}`, "against " + other.digest.slice(0, 8))))),
      card("asks", "Asks for; what is new is red", make("div", { className: "list" }, revision.asks.length ? revision.asks.map(ask) : none())),
      card("changes", "Changes from " + (comparison.against?.slice(0, 16) ?? "nothing"), comparison.files.length ? comparison.files.flatMap((file) => [make("b", {}, plain(file.path)), difference(file)]) : none()),
      card("files", "Files", Object.entries(revision.files).map(([name, content]) => make("details", {}, make("summary", {}, plain(name)), make("pre", { className: "list" }, plain(content))))),
    );
  };
}

function askForToken() {
  const input = make("input", { id: "token", type: "password", autocomplete: "off", placeholder: "stockade token operator", size: 40 });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", input.value.trim());
    route();
  };
  main.replaceChildren(card("entry", "Token", make("form", { onsubmit }, input, make("button", {}, "Enter"))));
}

async function route() {
  const own = ++generation;
  const [, kind, ...rest] = location.hash.split("/").map((part) => part.replace(/[^\w:.-]/g, ""));
  const view = new Map([["tasks", taskView], ["harnesses", harnessesView], ["revisions", revisionView]]).get(kind) ?? tasksView;
  main.replaceChildren();
  notice.textContent = "";
  for (let again = true; again && own === generation; await new Promise((resolve) => setTimeout(resolve, 1000))) {
    try {
      const draw = await view(...rest);
      again = own === generation && draw();
      if (notice.isPassing) notice.textContent = "";
    } catch (error) {
      again = !error.status || error.status > 428;
      Object.assign(notice, { textContent: sessionStorage.getItem("token") ? plain(error.message) : "", isPassing: true });
      if (error.status === 401) askForToken();
    }
  }
}

header.append(make("h1", {}, "Stockade"), make("nav", {}, link("/", "Tasks"), link("/harnesses", "Harnesses")), notice);
addEventListener("hashchange", route);
route();
