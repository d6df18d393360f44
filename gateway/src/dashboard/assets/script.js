// Keeps pages fresh, copies URLs, and carries the chat. All markup comes from the gateway, escaped.

const REFRESH_MS = 2000;

document.cookie = "gateway_notice=; path=/; max-age=0";

/** Whether changing a region now would take something from under the user. */
function isInUse(region) {
  const selection = getSelection();
  return (
    region.querySelector(".error, :active, button:focus-visible") !== null ||
    (!selection.isCollapsed && selection.containsNode(region, true)) ||
    (region.dataset.live === "calmly" && region.querySelector("form:hover") !== null)
  );
}

function redraw(region, fresh) {
  if (fresh === null || fresh.innerHTML === region.innerHTML || isInUse(region)) return;
  const focused = region.querySelector("a:focus")?.getAttribute("href");
  region.replaceChildren(...fresh.childNodes);
  [...region.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
}

async function refresh() {
  const response = await fetch(location.href).catch(() => null);
  document.getElementById("offline").hidden = response?.ok || response?.status === 404;
  document.getElementById("signed-out").hidden = !response?.redirected;
  if (!response?.ok || response.redirected) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // A new sign-in has another token.
  for (const token of document.getElementsByName("csrf")) token.value = page.querySelector("[name=csrf]").value;
  for (const region of document.querySelectorAll("[data-live]")) redraw(region, page.getElementById(region.id));
}

async function keepFresh() {
  if (!document.hidden) await refresh().catch(console.error);
  setTimeout(keepFresh, REFRESH_MS);
}

setTimeout(keepFresh, REFRESH_MS);

addEventListener("click", async ({ target }) => {
  if (target.dataset?.copy === undefined) return;
  // The clipboard is only for secure pages, so elsewhere the text is left selected.
  getSelection().selectAllChildren(target.previousElementSibling);
  await navigator.clipboard?.writeText(target.dataset.copy);
  target.textContent = navigator.clipboard ? "Copied" : "Selected";
});

function post(form) {
  const body = new URLSearchParams(new FormData(form));
  return fetch(form.getAttribute("action"), { method: "POST", body });
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = "", piece; !(piece = await reader.read()).done; ) {
    const lines = (unread + piece.value).split("\n");
    unread = lines.pop();
    yield* lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
  }
}

function complain(place, text) {
  place.append(Object.assign(document.createElement("p"), { className: "error", role: "alert", textContent: text }));
}

/** What was typed comes back if the turn fails. */
async function say(form, exchanges) {
  const { text } = form.elements;
  const [typed, exchange] = [text.value, document.createElement("article")];
  if (typed.trim() === "") return;
  exchanges.querySelector(".empty")?.remove();
  exchanges.append(exchange);
  const sending = post(form);
  text.value = "";
  try {
    const response = await sending;
    if (!response.ok || response.redirected) throw new Error("it was refused; reload the page");
    for await (const html of eventsOf(response)) {
      exchange.innerHTML = html;
      form.scrollIntoView({ block: "nearest" });
    }
    if (exchange.querySelector(".working")) throw new Error("the gateway stopped");
  } catch (error) {
    exchange.querySelector(".working")?.remove();
    complain(exchange, `The turn did not end: ${error.message}.`);
  }
  if (exchange.querySelector(".error")) text.value ||= typed;
}

const exchanges = document.getElementById("exchanges");
if (exchanges !== null) {
  const form = document.querySelector("[data-action=say]");
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    say(form, exchanges);
  });
  form.elements.text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  // Leaving the page would end the turn that waits for this answer.
  exchanges.addEventListener("submit", async (event) => {
    event.preventDefault();
    const response = await post(event.target).catch(() => null);
    if (!response?.ok) complain(event.target, "That was not taken; it may have been answered already.");
    form.elements.text.focus();
  });
}
