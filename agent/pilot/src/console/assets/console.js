// Keeps a page that the server rendered up to date, and sends its buttons to the API.
// The token is kept by this origin's storage and sent as a header. There is no cookie, so no other site can use it.
"use strict";

const REFRESH_MS = 3000;
const STILL_REFRESH_MS = 60000;
const PATIENCE_MS = 10000;
// An action may have to look at the whole cluster, or wait for its turn.
const ACTION_PATIENCE_MS = 120000;
// For so long after it last moved, a pointer that rests on a control is taken to aim at it.
const AIM_MS = 30000;
const byId = (id) => document.getElementById(id);
const root = document.documentElement;
const base = document.baseURI;
// A tab has its own token and name. Those that the device remembers are only where a new tab starts.
const remembered = (key) => sessionStorage.getItem(key);
const token = () => root.dataset.token ?? remembered("token");
const proxied = () => byId("page").dataset.user;
const signer = () => proxied() ?? (root.dataset.token ? "a visitor" : remembered("by"));
const authorization = (secret) => (secret ? { Authorization: `Bearer ${secret}` } : {});
let lastAnswer = new Date();
let latestRequest = 0;
let timer;
let pressed = null;
let aim = null;

// The address changes as pages are visited, and links must not change with it.
document.querySelector("base").href = base;
history.scrollRestoration = "manual";
if (localStorage.theme) root.dataset.theme = localStorage.theme;

// The link that a pilot prints. Its token only reads, and leaves the address at once.
function takeTokenFromLink() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!given) return;
  sessionStorage.removeItem("by");
  sessionStorage.token = given;
  if (localStorage.getItem("by") === null) localStorage.token = given;
  history.replaceState(null, "", location.pathname + location.search);
}

// What makes an element the same one in the next page. Those without a key are matched in their order.
function key(node) {
  const own = node.id || node.dataset?.key || node.dataset?.post || node.getAttribute?.("href");
  return `${node.nodeName} ${own ?? ""}`;
}

// Changes only what differs. With `still`, no element comes, goes or changes places.
function morph(old, fresh, still) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    const selection = getSelection();
    const isSelected = still && !selection.isCollapsed && selection.containsNode(old, true);
    if (old.nodeValue !== fresh.nodeValue && !isSelected) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh) || old.id === "account") return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const unmatched = Map.groupBy(old.childNodes, key);
  const children = [...fresh.childNodes].map((child) => {
    const same = unmatched.get(key(child))?.shift();
    if (same) morph(same, child, still);
    return same ?? child;
  });
  if (still) return;
  for (const child of [...unmatched.values()].flat()) child.remove();
  // A node that is moved loses the focus, so the others are moved around that one.
  const fixed = children.findIndex((child) => child.contains(document.activeElement));
  children.forEach((child, at) => {
    if (at === fixed) while (old.childNodes[at] !== child) old.append(old.childNodes[at]);
    else if (old.childNodes[at] !== child) old.insertBefore(child, old.childNodes[at] ?? null);
  });
}

// Takes in a new page, and keeps what the person is about to use where it is on the screen.
function show(page) {
  const aimedAt = aim && Date.now() - aim.time < AIM_MS && aim.target.isConnected ? aim.target : null;
  const top = aimedAt?.getBoundingClientRect().top;
  morph(byId("page"), page.getElementById("page"), Boolean(aimedAt) || !getSelection().isCollapsed);
  if (aimedAt) scrollBy(0, aimedAt.getBoundingClientRect().top - top);
  document.title = page.title;
}

async function refresh() {
  clearTimeout(timer);
  const request = ++latestRequest;
  try {
    const reply = await fetch(location.href, { headers: authorization(token()), signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (request !== latestRequest) return;
    show(page);
    lastAnswer = new Date();
    byId("lost").hidden = true;
  } catch {
    if (request !== latestRequest) return;
    byId("lost").textContent = `The pilot does not answer. This page is from ${lastAnswer.toLocaleString()}.`;
    byId("lost").hidden = false;
    document.title = "The pilot does not answer · Plimsoll";
  }
  showAccount();
  const isStill = "still" in byId("page").dataset && byId("lost").hidden;
  if (token() || !byId("locked")) timer = setTimeout(refresh, isStill ? STILL_REFRESH_MS : REFRESH_MS);
}

// After something that the person did, the whole page may change.
function renew() {
  aim = null;
  if (!document.activeElement.matches("input")) getSelection().removeAllRanges();
  return refresh();
}

function showAccount() {
  byId("account").textContent = remembered("token") ? "Sign out" : "Sign in";
  byId("account").title = signer() ? `Signed in as ${signer()}` : "";
  byId("account").hidden = Boolean(root.dataset.token || proxied());
}

async function visit(address) {
  const url = new URL(address, base);
  const isSamePage = url.pathname === location.pathname && !url.searchParams.has("offset");
  history.replaceState({ top: scrollY }, "");
  history.pushState(null, "", url);
  await renew();
  if (url.hash) return byId(url.hash.slice(1))?.scrollIntoView();
  if (isSamePage) return;
  scrollTo(0, 0);
  document.querySelector("h1").focus();
}

function forget() {
  for (const storage of [sessionStorage, localStorage]) for (const name of ["token", "by"]) storage.removeItem(name);
}

// Asks before acting, or with no action just for a token. The button's data is copied, since a refresh may remove it.
function ask(action) {
  pressed = action && { ...action };
  const form = byId("ask").querySelector("form");
  form.reset();
  form.elements.by.value = signer() ?? "";
  byId("question").textContent = action?.question ?? "Sign in";
  byId("effect").textContent = action?.effect ?? "The reading token shows the console. The acting token also steers.";
  byId("confirm").textContent = action?.verb ?? "Sign in";
  byId("refusal").textContent = byId("foresight").textContent = "";
  byId("why").hidden = !action;
  askForToken(!action || signer() === null);
  byId("ask").showModal();
  if (action?.foresight) foresee(pressed);
}

async function foresee(action) {
  const tell = (tone, text) => action === pressed && Object.assign(byId("foresight"), { className: `toned ${tone}`, textContent: text });
  tell("plain", "Trying it out…");
  try {
    const options = { headers: authorization(token()), signal: AbortSignal.timeout(ACTION_PATIENCE_MS) };
    const answer = await (await fetch(action.foresight, options)).json();
    tell(answer.is_clear ? "good" : "warn", answer.message ?? `It is not known how that would go: ${answer.error}.`);
  } catch {
    tell("warn", "It is not known how that would go.");
  }
}

function askForToken(wanted) {
  byId("credentials").hidden = byId("credentials").disabled = !wanted;
  byId("signed").textContent = wanted ? "" : `The log will name ${signer() || "nobody"}.`;
}

async function confirm(form) {
  const { by, reason, secret, keep } = form.elements;
  const typed = byId("credentials").disabled ? null : secret.value.trim();
  const headers = { ...authorization(typed ?? token()), "Content-Type": "application/json" };
  const body = JSON.stringify({ by: by.value, reason: reason.value });
  const options = { headers, signal: AbortSignal.timeout(ACTION_PATIENCE_MS), ...(pressed && { method: "POST", body }) };
  const reply = await fetch(pressed?.post ?? "v1/openapi.json", options);
  const answer = await reply.json();
  const isShutOut = reply.status === 401 || reply.status === 403;
  if (typed && !isShutOut) {
    for (const storage of keep.checked ? [sessionStorage, localStorage] : [sessionStorage]) Object.assign(storage, { token: typed, by: by.value });
  }
  if (!reply.ok) {
    askForToken(isShutOut && !proxied());
    byId("refusal").textContent = `Refused: ${answer.error}.`;
    return;
  }
  byId("ask").close();
  const toast = (byId("toast").textContent = answer.message ?? "");
  setTimeout(() => byId("toast").textContent === toast && byId("toast").replaceChildren(), 6000);
  renew();
}

addEventListener("pointermove", ({ target, pointerType }) => {
  const control = pointerType === "mouse" && target.closest?.("#page :is(main, #banners) :is(a, button, summary)");
  aim = control ? { target: control, time: Date.now() } : null;
});

addEventListener("click", (event) => {
  const target = event.target.closest("a[href]:not([data-leaves]), button");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  // The second tap of two may land on what the dialog had covered.
  if (event.detail > 1 && target.dataset.post) return;
  if (target.dataset.post) ask(target.dataset);
  else if (target.id === "cancel") byId("ask").close();
  else if (target.id === "skip") document.querySelector("h1").focus();
  else if (target.id === "print") print();
  else if (target.id === "unlock" || (target.id === "account" && !remembered("token"))) ask(null);
  else if (target.id === "account") forget(), renew();
  else if (target.id === "theme") {
    const isDark = (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
    localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
  } else if (target.href) event.preventDefault(), visit(target.href);
});

addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (form.hasAttribute("action")) return visit(`${form.getAttribute("action")}?${new URLSearchParams(new FormData(form))}`);
  if (byId("confirm").disabled || !byId("ask").open) return;
  byId("confirm").disabled = true;
  await confirm(form).catch(() => (byId("refusal").textContent = "No answer. The log shows whether it was done."));
  byId("confirm").disabled = false;
});

addEventListener("input", ({ target }) => {
  if (target.id !== "search" || location.pathname !== new URL("vms", base).pathname) return;
  history.replaceState(null, "", `vms?${new URLSearchParams({ q: target.value })}`);
  renew();
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  byId("search")?.select();
});

addEventListener("popstate", async ({ state }) => {
  takeTokenFromLink();
  await renew();
  scrollTo(0, state?.top ?? 0);
});

takeTokenFromLink();
if (!sessionStorage.token) for (const name of ["token", "by"]) if (localStorage.getItem(name) !== null) sessionStorage[name] = localStorage[name];
addEventListener("DOMContentLoaded", () => {
  showAccount();
  if (token() || !byId("locked")) refresh();
});
