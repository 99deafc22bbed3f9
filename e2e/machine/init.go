package machine

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	restartDelay = 500 * time.Millisecond
	// listenerFD is the first of exec.Cmd.ExtraFiles.
	listenerFD = 3
)

// Init is a machine's first process: it sets the machine up, runs its services
// and reaps orphans. It must be called on the main thread, locked to it, because
// the cgroup namespace that it creates belongs to one thread and its children.
func Init() error {
	if os.Getpid() != 1 {
		return errors.New("this program is the first process of a local cluster's machine; run `make cluster-up` instead")
	}
	var message bootMessage
	if err := json.NewDecoder(os.Stdin).Decode(&message); err != nil {
		return fmt.Errorf("read the boot message: %w", err)
	}
	m := Machine{Dir: message.Dir}
	lock, err := takeLock(m.lockFile())
	if err != nil {
		return err
	}
	if err := setUp(m.disk(), message); err != nil {
		return err
	}

	ended := make(chan error, 3)
	go func() { ended <- awaitUnlink(lock) }()
	if !message.Detach {
		go func() { ended <- awaitStarterExit() }()
	}
	if message.ForwardTo != "" {
		unix.CloseOnExec(listenerFD)
		go func() { ended <- forward(os.NewFile(listenerFD, "listener"), message.ForwardTo) }()
	}
	return supervise(message.Services, ended)
}

// takeLock tells [Machine.PID] who we are.
func takeLock(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return file, nil
}

// awaitUnlink ends a machine whose directory was deleted, since nothing could
// find it to stop it any more.
func awaitUnlink(lock *os.File) error {
	for {
		var stat unix.Stat_t
		if err := unix.Fstat(int(lock.Fd()), &stat); err != nil {
			return fmt.Errorf("watch %s: %w", lock.Name(), err)
		}
		if stat.Nlink == 0 {
			return fmt.Errorf("%s was deleted", lock.Name())
		}
		time.Sleep(2 * time.Second)
	}
}

func awaitStarterExit() error {
	_, err := io.Copy(io.Discard, os.Stdin)
	return errors.Join(errors.New("the process that started this machine has exited"), err)
}

func supervise(services []Service, ended <-chan error) error {
	running := map[int]Service{}
	for _, service := range services {
		if err := service.start(running); err != nil {
			return err
		}
	}
	fmt.Println("booted")

	tick := time.Tick(restartDelay)
	for {
		select {
		case err := <-ended:
			return err
		case <-tick:
			if err := reap(running); err != nil {
				return err
			}
		}
	}
}

// reap collects every child that has exited, and restarts the services among them.
func reap(running map[int]Service) error {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if pid == 0 || errors.Is(err, unix.ECHILD) {
			return nil
		} else if err != nil {
			return fmt.Errorf("wait for children: %w", err)
		}
		if service, ok := running[pid]; ok {
			log.Printf("%s exited with status %d; restarting it", service.Program, status.ExitStatus())
			delete(running, pid)
			if err := service.start(running); err != nil {
				return err
			}
		}
	}
}

func (s Service) start(running map[int]Service) (err error) {
	output, err := os.OpenFile("/var/log/"+s.Program+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, output.Close()) }()

	cmd := exec.Command(s.Program, s.Args...)
	// Several clusters share a few cores, and these programs have small heaps. No container inherits this.
	cmd.Stdout, cmd.Stderr, cmd.Env = output, output, append(os.Environ(), "GOGC=250")
	if err := cmd.Start(); err != nil {
		return err
	}
	pid := cmd.Process.Pid
	running[pid] = s
	return errors.Join(os.WriteFile(pidFile(s.Program), []byte(strconv.Itoa(pid)), 0o644), cmd.Process.Release())
}
