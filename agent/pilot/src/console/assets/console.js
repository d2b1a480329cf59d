// Keeps a page that the server rendered up to date, and sends its buttons to the API.
// The token is kept by this origin's storage and sent as a header. There is no cookie, so no other site can use it.
"use strict";

const REFRESH_MS = 3000;
const PATIENCE_MS = 10000;
const byId = (id) => document.getElementById(id);
const root = document.documentElement;
const remembered = (key) => sessionStorage.getItem(key) ?? localStorage.getItem(key);
const token = () => root.dataset.token ?? remembered("token");
const authorization = (secret) => (secret ? { Authorization: `Bearer ${secret}` } : {});
let lastAnswer = new Date();
let latestRequest = 0;
let timer;
let pressed = null;

if (localStorage.theme) root.dataset.theme = localStorage.theme;

// Changes only what differs, so that focus, selection and scrolling stay where they are.
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh) || old.id === "account") return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
  news.forEach((child, at) => (olds[at] ? morph(olds[at], child) : old.append(child)));
  olds.slice(news.length).forEach((child) => child.remove());
}

async function refresh() {
  clearTimeout(timer);
  const request = ++latestRequest;
  try {
    const reply = await fetch(location.href, { headers: authorization(token()), signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (request !== latestRequest) return;
    morph(byId("page"), page.getElementById("page"));
    document.title = page.title;
    lastAnswer = new Date();
    byId("lost").hidden = true;
  } catch {
    if (request !== latestRequest) return;
    byId("lost").textContent = `The pilot does not answer. This page is from ${lastAnswer.toLocaleString()}.`;
    byId("lost").hidden = false;
  }
  showAccount();
  if (token() || !byId("locked")) timer = setTimeout(refresh, REFRESH_MS);
}

function showAccount() {
  byId("account").textContent = remembered("token") ? "Sign out" : "Sign in";
  byId("account").hidden = Boolean(root.dataset.token);
}

async function visit(url) {
  history.pushState(null, "", url);
  await refresh();
  scrollTo(0, 0);
  document.querySelector("h1").focus();
}

function forget() {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem("token");
}

// Asks before acting, or with no action just for a token. The button's data is copied, since a refresh may reuse it.
function ask(action) {
  pressed = action && { ...action };
  const form = byId("ask").querySelector("form");
  form.reset();
  form.elements.by.value = root.dataset.token ? "a visitor" : (localStorage.by ?? "");
  byId("question").textContent = action?.question ?? "Sign in";
  byId("effect").textContent = action?.effect ?? "The reading token shows the console. The acting token also steers.";
  byId("confirm").textContent = action?.verb ?? "Sign in";
  byId("refusal").textContent = "";
  byId("why").hidden = !action;
  askForToken(!action || !token());
  byId("ask").showModal();
}

function askForToken(wanted) {
  byId("credentials").hidden = byId("credentials").disabled = !wanted;
}

async function confirm(form) {
  const { by, reason, secret, keep } = form.elements;
  const typed = byId("credentials").disabled ? null : secret.value.trim();
  const headers = { ...authorization(typed ?? token()), "Content-Type": "application/json" };
  const body = JSON.stringify({ by: by.value, reason: reason.value });
  const options = { headers, signal: AbortSignal.timeout(PATIENCE_MS), ...(pressed && { method: "POST", body }) };
  const reply = await fetch(pressed?.post ?? "/v1/status", options);
  const answer = await reply.json();
  if (!reply.ok) {
    if (reply.status === 401 || reply.status === 403) askForToken(true);
    byId("refusal").textContent = `Refused: ${answer.error}.`;
    return;
  }
  if (typed) {
    forget();
    (keep.checked ? localStorage : sessionStorage).setItem("token", typed);
    localStorage.by = by.value;
  }
  byId("ask").close();
  const toast = (byId("toast").textContent = answer.message ?? "");
  setTimeout(() => byId("toast").textContent === toast && byId("toast").replaceChildren(), 6000);
  await refresh();
}

addEventListener("click", (event) => {
  const target = event.target.closest("a[href^='/'], button");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (target.dataset.post) ask(target.dataset);
  else if (target.id === "cancel") byId("ask").close();
  else if (target.id === "unlock" || (target.id === "account" && !remembered("token"))) ask(null);
  else if (target.id === "account") forget(), refresh();
  else if (target.id === "theme") {
    const isDark = (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
    localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
  } else if (target.href) event.preventDefault(), visit(target.href);
});

addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target.role === "search") return visit(`/vms?${new URLSearchParams(new FormData(event.target))}`);
  confirm(event.target).catch(() => (byId("refusal").textContent = "No answer. The log shows whether it was done."));
});

addEventListener("input", ({ target }) => {
  if (target.id !== "search" || location.pathname !== "/vms") return;
  history.replaceState(null, "", `/vms?${new URLSearchParams({ q: target.value })}`);
  refresh();
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  byId("search")?.select();
});

addEventListener("popstate", refresh);
addEventListener("DOMContentLoaded", () => {
  showAccount();
  if (token() || !byId("locked")) refresh();
});
