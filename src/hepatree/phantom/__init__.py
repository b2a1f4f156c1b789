"""Simulated livers, vessel trees and their appearance on CT."""
