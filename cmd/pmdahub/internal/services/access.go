package services

import (
	"fmt"
	"slices"
)

// A User is whom a receiver has found a process to belong to.
type User struct {
	UID    int
	PID    int // 0 if unknown
	Groups []int
}

// TokenUser is the UID of all who were admitted by a token and not as a user.
const TokenUser = -1

// noOwner is the owner of a name that is free.
const noOwner = -2

func (u User) String() string {
	if u.UID == TokenUser {
		return "the token"
	}
	return fmt.Sprint("user id ", u.UID)
}

// Accounts is a set of users, given by their own ids or by their groups'.
type Accounts struct{ Users, Groups []int }

func (a Accounts) include(u User) bool {
	return slices.Contains(a.Users, u.UID) || slices.ContainsFunc(u.Groups, func(gid int) bool { return slices.Contains(a.Groups, gid) })
}

// Access says who may publish. The zero value admits any local user.
type Access struct {
	// Allow, if set, limits who may publish under a name that is not bound.
	Allow *Accounts

	// Bound gives names, as spelled in the namespace, to accounts.
	Bound map[string]Accounts
}

// check decides on a process whose name has that owner.
func (a Access) check(who Publisher, owner int) error {
	accounts, bound := a.Bound[who.Name]
	switch {
	case bound && !accounts.include(who.User):
		return fmt.Errorf("%w: the hub's --bind does not give %s to %v", ErrOwned, who.Name, who.User)
	case bound:
		return nil
	case a.Allow != nil && who.User.UID != TokenUser && !a.Allow.include(who.User):
		return fmt.Errorf("%w: the hub's --allow does not list %v", ErrNotAllowed, who.User)
	case owner != noOwner && owner != who.User.UID:
		return fmt.Errorf("%w: %s was first published by %v, and this is %v; root can release it",
			ErrOwned, who.Name, User{UID: owner}, who.User)
	}
	return nil
}
