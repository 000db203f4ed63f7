#pragma once

namespace stockade::engine {

// The style sheet of reports, the lab's pages and the service's console.
inline constexpr char kReportStyle[] = R"css(
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1b2129; --dim: #5b6674;
  --line: #e0e4ea; --good: #17753a; --bad: #bd2330; --warn: #8f5c00; --cool: #215fc4 }
@media (prefers-color-scheme: dark) { :root { --page: #0f1318; --card: #181e26; --ink: #e2e7ee;
  --dim: #97a3b3; --line: #2a333f; --good: #58c77e; --bad: #ff858b; --warn: #e6b450; --cool: #7cb0ff } }
* { box-sizing: border-box }
body { margin: 0 auto; max-width: 76rem; padding: 1.5rem; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 1.6rem }
h2 { margin: 0 0 .6rem; font-size: .8rem; letter-spacing: .06em; text-transform: uppercase; color: var(--dim) }
header p { margin: .25rem 0 }
nav { margin: .6rem 0 1rem; display: flex; flex-wrap: wrap; gap: 0 1.1rem }
a { color: var(--cool); text-decoration: none }
main { display: grid; grid-template-columns: repeat(2, minmax(0, 1fr)); gap: 1rem }
section { padding: 1rem 1.2rem; background: var(--card); border: 1px solid var(--line); border-radius: .6rem }
section.wide { grid-column: 1 / -1 }
@media (max-width: 52rem) { section { grid-column: 1 / -1 } }
code, .list { font: 13px/1.65 ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace }
dl { margin: 0; display: grid; grid-template-columns: max-content 1fr; gap: .15rem 1.2rem }
dt, small, .more > summary { color: var(--dim) }
dd, section p { margin: 0 }
.list p { white-space: pre-wrap; padding-left: 1.1em; text-indent: -1.1em }
.list small { font-size: inherit }
.list b { font-weight: 600; color: var(--cool) }
summary { cursor: pointer }
.tree { margin-left: .35em; padding-left: 1em; border-left: 1px solid var(--line) }
.tree p, #programs p { margin-left: 1.06em }
#programs p, #programs summary { white-space: nowrap; overflow: hidden; text-overflow: ellipsis }
#denials small { display: block; text-indent: 0 }
#diff p { white-space: break-spaces }
#timeline p { padding-left: 23ch; text-indent: -23ch }
.good, .list .good { color: var(--good) }
.bad, .list .bad { color: var(--bad) }
.warn, .list .warn { color: var(--warn) }
svg { display: block; width: 100%; height: 7rem; border-bottom: 1px solid var(--line) }
polygon { fill: var(--cool); fill-opacity: .16 }
polyline { fill: none; stroke: var(--cool); stroke-width: 2; vector-effect: non-scaling-stroke }
.axis { display: flex; justify-content: space-between }
)css";

}  // namespace stockade::engine
