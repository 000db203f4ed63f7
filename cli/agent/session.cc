#include "cli/agent/session.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>

#include "base/console.h"
#include "cli/agent/key_reader.h"
#include "cli/agent/pasted_images.h"
#include "cli/agent/question_text.h"
#include "cli/agent/screen_modes.h"
#include "cli/agent/terminal_guard.h"
#include "cli/terminal/terminal.h"
#include "engine/agents/project_settings.h"
#include "engine/tasks/following.h"
#include "engine/tasks/questions.h"

namespace stockade::cli {
namespace {

using namespace std::chrono_literals;
using SessionClock = std::chrono::steady_clock;

constexpr char kMenuKey = '\x1d';     // Ctrl-]
constexpr char kSuspendKey = '\x1a';  // Ctrl-Z
constexpr char kPasteKey = '\x16';    // Ctrl-V
constexpr std::string_view kSaveTitle = "\x1b[22;0t";
constexpr std::string_view kRestoreTitle = "\x1b[23;0t";
// The usual colours and character set, outside any link.
constexpr std::string_view kPlainText = "\x1b[0m\x0f\x1b(B\x1b]8;;\x1b\\";
constexpr std::string_view kEnterMenu = "\x1b[?1049h";
constexpr std::string_view kLeaveMenu = "\x1b[?1049l";

std::vector<int> session_signals() {
  return {SIGWINCH, SIGTSTP, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
}

class Session {
 public:
  Session(const engine::Tasks& tasks, const store::TaskRecord& record)
      : tasks_(tasks),
        record_(record),
        input_(engine::attach_to_task(tasks, record)),
        news_(input_.follow()),
        signals_(receive_signals(session_signals())) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    try {
      give_terminal_back();
    } catch (const Error&) {
      terminal_.restore();  // It has hung up.
    }
    for (signalfd_siginfo late{}; read(signals_.get(), &late, sizeof late) > 0;) {
    }
    mask_signals(SIG_UNBLOCK, session_signals());
  }

  // Returns false if the caller has left while the task runs.
  bool run(std::optional<off_t> from) {
    offset_ = from.value_or(0);
    while (!from && read_output()) {
    }
    take_terminal(!from);
    look_for_questions();
    for (show_output(); news_ && !has_left_; show_output()) wait_once();
    if (has_left_) return false;
    if (is_in_menu_) close_menu();
    tasks_.await_end(record_);
    while (show_output()) {
    }
    return true;
  }

 private:
  static void write_screen(std::string_view bytes) { write_all(STDOUT_FILENO, bytes); }

  std::string undoing() const {
    if (!has_terminal_) return {};
    return format("{}{}{}", is_in_menu_ ? std::string(kLeaveMenu) : modes_.undoing(), kPlainText,
                  kRestoreTitle);
  }

  // What is on the screen goes to the scrollback, since the program will draw as if it were not
  // there.
  void take_terminal(bool redraws) {
    terminal_.take_keys();
    has_terminal_ = true;
    guard_.set_undoing(undoing());
    winsize size{};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    const bool clears = redraws && !modes_.is_on_alternate_screen();
    write_screen(format("{}{}{}{}", kSaveTitle,
                        clears ? std::string(size.ws_row, '\n') + "\x1b[H" : "", modes_.setting(),
                        modes_.title()));
    terminal_.copy_size_to(input_.terminal.get());
    if (redraws) redraw();
  }

  // A program that draws in line is left with its cursor among its own lines.
  void give_terminal_back() {
    const bool is_in_line = has_left_ && !modes_.is_on_alternate_screen();
    if (has_terminal_) write_screen(undoing() + (is_in_line ? "\x1b[999B\r\n" : ""));
    has_terminal_ = is_in_menu_ = false;
    guard_.set_undoing({});
    terminal_.restore();
  }

  // A program draws its screen again when its size changes, and may ignore a size that is the same.
  void redraw() {
    winsize size{};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_col < 2) return;
    --size.ws_col;
    ioctl(input_.terminal.get(), TIOCSWINSZ, &size);
    resize_at_ = SessionClock::now() + 300ms;
  }

  std::optional<std::string> read_output() {
    if (!log_) log_ = record_.open_if_present(store::kStdoutLog);
    std::array<char, 65536> chunk;
    const ssize_t count = log_ ? check(pread(log_.get(), chunk.data(), chunk.size(), offset_),
                                       "read the task's output")
                               : 0;
    offset_ += count;
    if (count == 0) return std::nullopt;
    return modes_.take({chunk.data(), static_cast<size_t>(count)});
  }

  // Returns whether there may be more.
  bool show_output() {
    const std::string title = modes_.title();
    const std::optional<std::string> output = is_in_menu_ ? std::nullopt : read_output();
    has_more_output_ = output.has_value();
    if (!output) return false;
    guard_.set_undoing(undoing());
    write_screen(*output);
    if (question_ && modes_.title() != title) write_screen(question_title(*question_));
    return true;
  }

  void wait_once() {
    const bool is_timed = resize_at_ || keys_.is_holding();
    std::array<pollfd, 4> ready = {{{STDIN_FILENO, POLLIN, 0},
                                    {news_.get(), POLLIN, 0},
                                    {signals_.get(), POLLIN, 0},
                                    {typed_.empty() ? -1 : input_.terminal.get(), POLLOUT, 0}}};
    check(retry([&] {
            return poll(ready.data(), ready.size(), has_more_output_ ? 0 : is_timed ? 50 : -1);
          }),
          "wait for the task");
    if (ready[0].revents) read_keys();
    if (keys_.is_holding() && SessionClock::now() > last_key_at_ + 1s) take_input(keys_.flush());
    if (ready[1].revents) read_news();
    if (ready[2].revents) handle_signal();
    if (resize_at_ && SessionClock::now() > *resize_at_) {
      resize_at_.reset();
      terminal_.copy_size_to(input_.terminal.get());
    }
    if (typed_.empty()) return;
    const ssize_t count = write(input_.terminal.get(), typed_.data(), typed_.size());
    if (count >= 0 || errno != EAGAIN) typed_.erase(0, count < 0 ? typed_.size() : count);
  }

  void read_news() {
    std::array<char, 4096> news;
    const ssize_t count = retry([&] { return read(news_.get(), news.data(), news.size()); });
    if (count <= 0) return news_.close();
    const std::string_view taken(news.data(), count);
    // A full pipe may have dropped the news of a question.
    if (taken.size() == news.size() ||
        taken.find(protocol::reply::News::kQuestion) != std::string_view::npos)
      look_for_questions();
  }

  // An open menu keeps the question that it shows, so that a key answers only what was read.
  void look_for_questions() {
    const std::vector<protocol::Question> open = engine::questions_of(tasks_, record_);
    const std::string earlier = question_ ? question_->id : "";
    question_ = open.empty() ? std::nullopt : std::optional(open[0]);
    if (earlier == (question_ ? question_->id : "")) return;
    if (question_)
      return write_screen(notify_of_question(*question_, tasks_.context().caller) +
                          question_title(*question_));
    write_screen(format("{}{}{}", kRestoreTitle, kSaveTitle, modes_.title()));
  }

  void handle_signal() {
    signalfd_siginfo delivered{};
    if (read(signals_.get(), &delivered, sizeof delivered) < 0) return;
    if (delivered.ssi_signo == SIGWINCH) return terminal_.copy_size_to(input_.terminal.get());
    if (delivered.ssi_signo == SIGTSTP) return suspend();
    has_left_ = true;
  }

  // Only this process stops. The agent works on.
  void suspend() {
    has_left_ = true;
    give_terminal_back();
    has_left_ = false;
    do {
      kill(0, SIGTSTP);
      mask_signals(SIG_UNBLOCK, {SIGTSTP});
      mask_signals(SIG_BLOCK, {SIGTSTP});
    } while (!CallerTerminal::is_in_foreground() && poll(nullptr, 0, 100) == 0);
    while (read_output()) {
    }
    take_terminal(true);
  }

  void read_keys() {
    std::array<char, 16384> bytes;
    const ssize_t count = read(STDIN_FILENO, bytes.data(), bytes.size());
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    has_left_ = count <= 0;
    last_key_at_ = SessionClock::now();
    for (const KeyReader::Input& input :
         keys_.take({bytes.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))})) {
      if (!has_left_) take_input(input);
    }
  }

  void take_input(const KeyReader::Input& input) try {
    if (is_in_menu_) return choose(input.key);
    if (input.key == kMenuKey) return open_menu("");
    if (input.key == kSuspendKey) return suspend();
    std::optional<std::string> image;
    if (input.is_paste) image = copy_dropped_images(tasks_.context(), record_, input.pasted());
    if (input.key == kPasteKey) image = copy_clipboard_image(tasks_.context(), record_);
    typed_ += image ? KeyReader::as_paste(*image) : input.bytes;
  } catch (const Error& error) {
    open_menu(error.what());
  }

  void open_menu(const std::string& news) {
    if (!is_in_menu_) write_screen(modes_.undoing() + std::string(kEnterMenu));
    is_in_menu_ = true;
    shown_ = question_;
    guard_.set_undoing(undoing());
    write_screen(menu_screen(record_.id(), shown_, news));
  }

  void close_menu() {
    write_screen(std::string(kLeaveMenu) + modes_.setting());
    is_in_menu_ = false;
    guard_.set_undoing(undoing());
    if (modes_.is_on_alternate_screen()) redraw();
  }

  void choose(char key) {
    const bool is_always = key == 'a' && shown_ && engine::can_be_saved(*shown_);
    if (shown_ && (key == 'y' || key == 'n' || is_always)) {
      const engine::Context& context = tasks_.context();
      const std::string by = engine::operator_name(context.caller) + ", at the terminal";
      const bool was_open = engine::answer_question(context, {shown_->id, key != 'n', by}).was_open;
      look_for_questions();
      if (is_always) engine::save_answer(context, *shown_);
      if (!was_open) return open_menu("That question was no longer open.");
    } else if (key == 'd') {
      has_left_ = true;
      return;
    } else if (key == kMenuKey) {
      typed_ += kMenuKey;
    } else if (key != '\x1b' && key != 'q' && key != '\r' && key != '\x03') {
      return;
    }
    close_menu();
  }

  const engine::Tasks& tasks_;
  const store::TaskRecord& record_;
  CallerTerminal terminal_;
  TerminalGuard guard_;
  engine::TaskInput input_;
  Fd news_;
  Fd signals_;
  Fd log_;
  off_t offset_ = 0;
  ScreenModes modes_;
  KeyReader keys_;
  std::string typed_;  // Not yet taken by the task's terminal.
  std::optional<protocol::Question> question_;
  std::optional<protocol::Question> shown_;
  std::optional<SessionClock::time_point> resize_at_;
  SessionClock::time_point last_key_at_;
  bool has_terminal_ = false;
  bool has_more_output_ = false;
  bool is_in_menu_ = false;
  bool has_left_ = false;
};

}  // namespace

bool can_attend_session() {
  return isatty(STDIN_FILENO) == 1 && isatty(STDOUT_FILENO) == 1;
}

off_t end_of_terminal_log(const engine::Context& context, const std::string& task) {
  const Fd log = engine::Tasks(context).find(task).open_if_present(store::kStdoutLog);
  return log ? status_of(log.get()).st_size : 0;
}

std::optional<store::Result> attend_session(const engine::Context& context, const std::string& task,
                                            std::optional<off_t> from) {
  const engine::Tasks tasks(context);
  const store::TaskRecord record = tasks.find(task);
  claim_stdout();
  if (Session(tasks, record).run(from)) return tasks.await_end(record);
  tell(format("task {0} runs on; to return to it: stockade attach {0}", record.id()));
  return std::nullopt;
}

}  // namespace stockade::cli
