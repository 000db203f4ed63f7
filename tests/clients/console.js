// Uses the console as an operator would. It prints nothing unless something is wrong.
// Usage: console.js MARKUP LIVE_TASK ENDED_TASK DIGEST ASKING_TASK
"use strict";

const assert = require("node:assert/strict");
const puppeteer = require("puppeteer-core");

const { URL: url, TOKEN: token } = process.env;
const [markup, live, ended, digest, asking] = process.argv.slice(2);

async function drive(page) {
  const shows = (selector, text) => page.waitForFunction((where, what) => document.querySelector(where)?.textContent.includes(what), { polling: 50 }, selector, text);
  const click = (selector) => page.locator(selector).click();
  // The second click lands on what has taken the first button's place.
  const doubleClick = async (first, second) => {
    await page.locator(first + ":enabled").hover();
    for (const [clickCount, next] of [[1, second], [2, second + ":enabled"]]) {
      await page.mouse.down({ clickCount });
      await page.mouse.up({ clickCount });
      await page.waitForSelector(next);
      if (clickCount === 1) await page.locator(second + ":enabled").hover();
    }
  };
  const changes = [];
  page.on("request", (request) => request.method() === "GET" || changes.push(request.url()));
  const report = () => page.$eval("#report", (frame) => new DOMParser().parseFromString(frame.srcdoc, "text/html").body.textContent);

  await page.goto(url);
  await page.locator("#token").fill(token);
  await click("#entry button");
  await shows("#requests", "api.test");
  await shows("#ended", ended);
  await click(`#live a[href$="${live}"]`);
  await shows("#task", live);
  await shows("#output", markup);
  await click("#requests .deny");
  await shows("#output", "answered");
  await click("#task .cancel");
  await shows("#task", "cancelled");
  for (const part of [markup, "made", "api.test", "/usr/bin/curl"]) assert.ok((await report()).includes(part), part);

  await page.goto(`${url}/#/tasks/${ended}`);
  await shows("#task", "success");
  for (const part of ["First.", "matches", "small-2026-01-02"]) assert.ok((await report()).includes(part), part);

  await click("a[href='#/harnesses']");
  await click(`a[href$='${digest}']`);
  await shows("#asks .bad", "api.test");
  await shows("#changes .bad", "First.");
  await shows("#changes .good", markup);
  assert.equal(await page.$("img"), null);
  await doubleClick("#revision .approve", "#revision .withdraw");
  await shows("#revision", "Withdraw");

  await click("a[href='#/']");
  await page.evaluate((id, key) => fetch(`/v1/tasks/${id}/exec`, { method: "POST", headers: { Authorization: "Bearer " + key }, body: '{"command": ["touch", "go"]}' }), asking, token);
  for (const host of ["one.test", "two.test"]) await shows("#requests", host);
  await doubleClick("#requests .grant", "#requests tr:nth-child(2):last-child .grant");
  await page.waitForSelector("#requests .grant:enabled");
  assert.deepEqual(changes.map((url) => url.split("/").at(-1)).slice(-3, -1), ["approval", "exec"]);
  assert.equal(changes.length, 5, changes.join(" "));
}

async function main() {
  const browser = await puppeteer.launch({ executablePath: "/usr/bin/chromium", args: ["--no-sandbox", "--disable-gpu"], pipe: true, timeout: 120_000 });
  try {
    const page = await browser.newPage();
    page.setDefaultTimeout(60_000);
    for (const event of ["dialog", "pageerror"]) page.on(event, (what) => console.log(event, what));
    page.on("request", (request) => request.url().startsWith(url) || console.log("fetched", request.url()));
    await drive(page);
  } finally {
    await browser.close();
  }
}

main();
