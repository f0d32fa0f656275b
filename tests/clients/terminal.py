"""A program in tmux."""

from daemon import eventually


class Terminal:
    def __init__(self, daemon):
        self.daemon = daemon

    def tmux(self, *arguments):
        return self.daemon.run(
            "tmux", "-u", "-S", str(self.daemon.root / "tmux"), *arguments
        ).stdout

    def open(self, *command, width=160):
        self.tmux("new-session", "-d", "-x", str(width), "-y", "150", *command)

    def close(self):
        self.tmux("set", "-g", "exit-empty", "off", ";", "kill-session")

    def screen(self):
        return self.tmux("capture-pane", "-p", "-J", "-S", "-500")

    def shows(self, text):
        eventually(
            lambda: text in self.screen(), lambda: f"no {text!r} in\n{self.screen().rstrip()}"
        )

    def hides(self, text):
        eventually(lambda: text not in self.screen(), self.screen)

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def enter(self, text):
        self.tmux("set-buffer", text, ";", "paste-buffer", "-p")
        self.shows(text.splitlines()[0][:24])
        self.keys("Enter")

    def idle(self):
        def all_idle():
            return self.daemon.records("daemon", "status")[0]["unfinishedThreads"] == 0

        eventually(lambda: all_idle() and "esc to interrupt" not in self.screen(), self.screen)
