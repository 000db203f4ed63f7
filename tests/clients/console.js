// Uses the console as an operator would. It prints nothing unless something is wrong.
// Usage: console.js MARKUP LIVE_TASK ENDED_TASK DIGEST
"use strict";

const assert = require("node:assert/strict");
const puppeteer = require("puppeteer-core");

const { URL: url, TOKEN: token } = process.env;
const [markup, live, ended, digest] = process.argv.slice(2);

async function drive(page) {
  const shows = (selector, text) => page.waitForFunction((where, what) => document.querySelector(where)?.textContent.includes(what), { polling: 50 }, selector, text);
  const click = (selector) => page.locator(selector).click();
  const report = () => page.$eval("#report", (frame) => new DOMParser().parseFromString(frame.srcdoc, "text/html").body.textContent);

  await page.goto(url);
  await page.locator("#token").fill(token);
  await click("#entry button");
  await shows("#requests", "api.test");
  await shows("#ended", ended);
  await click("#live a");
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
  await click("#revision .approve");
  await shows("#revision", "Withdraw");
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
